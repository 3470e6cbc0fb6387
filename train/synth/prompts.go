package synth

const subQuestionPrompt = `Reword each note as one whole question. "A >> B" asks for the B of the thing named A. ` +
	`Keep every name, and do not answer. Reply with one line that starts with "Question:".

Note: Swan Lake >> composer
--- assistant
Question: Who is the composer of Swan Lake?
--- user
Note: Ohrid >> located in the administrative territorial entity
--- assistant
Question: In which region is Ohrid?
--- user
Note: when did Portugal become a republic
--- assistant
Question: When did Portugal become a republic?
--- user
Note: {step}`

const queriesPrompt = `For each question, write different short queries for a search engine that would find its answer. ` +
	`Do not answer it. Reply with a list, and start each line with "- ".

Write 3 for: Who composed the Blue Danube?
--- assistant
- Blue Danube composer
- who wrote the Blue Danube
- Blue Danube waltz written by
--- user
Write {count} for: {question}`

const examplePassages = `Doc 1(Title: Eiffel Tower) The Eiffel Tower was finished in 1889. It stands in Paris.
Doc 2(Title: Paris) Paris lies on the Seine, and is the capital of France.`

const newQuestionPrompt = `Read the passages, and write a new question that needs facts from more than one of them. ` +
	`It must ask for something other than the old question does, make sense without the passages, ` +
	`and have a short answer that stands in them. ` +
	`Reply with a line that starts with "Question:" and a line that starts with "Answer:".

` + examplePassages + `

Old question: In which country is the Eiffel Tower?
--- assistant
Question: Which river runs through the city where the Eiffel Tower stands?
Answer: the Seine
--- user
{passages}

Old question: {question}`

const readerPrompt = `Answer each question from its passages, in as few words as you can. Reply with one line that starts with "Answer:".

` + examplePassages + `

Question: When was the Eiffel Tower finished?
--- assistant
Answer: 1889
--- user
{passages}

Question: {question}
Reply with "Answer:" and a few words.`

const oneHopPrompt = `For each passage, write one question that it answers. The question must name what it is about, so that it makes ` +
	`sense to someone who has not seen the passage. The answer must be a few words that are copied from the passage. ` +
	`Reply with a line that starts with "Question:" and a line that starts with "Answer:".

Doc 1(Title: Eiffel Tower) The tower was finished in 1889. It is made of puddled iron, and is repainted every seven years.
--- assistant
Question: What is the Eiffel Tower made of?
Answer: puddled iron
--- user
Doc 1(Title: Backups) Snapshots are taken each night at two. The storage team keeps them for 35 days, and then deletes them.
--- assistant
Question: How long does the storage team keep snapshots?
Answer: 35 days
--- user
{passages}`

const twoHopPrompt = `Two passages share a name. Write four lines. "First:" is a question that Doc 1 answers with that name. ` +
	`"Second:" is a question about that name which only Doc 2 answers. "Question:" joins the two, so that it describes the name and ` +
	`does not use it. "Answer:" is a few words that are copied from Doc 2.

` + examplePassages + `

Name: Paris
--- assistant
First: In which city does the Eiffel Tower stand?
Second: Which river does Paris lie on?
Question: Which river runs through the city where the Eiffel Tower stands?
Answer: the Seine
--- user
{passages}

Name: {name}`

const closedPrompt = `Answer each question in as few words as you can. Reply with one line that starts with "Answer:".

Question: When was the Eiffel Tower finished?
--- assistant
Answer: 1889
--- user
Question: {question}`
