
const embedded = JSON.parse($("data").textContent); // null when there is a server

async function ask(path, query = {}) {
  const reply = await fetch(`${path}?${new URLSearchParams(query)}`), body = await reply.json();
  if (!reply.ok) throw new Error(body.error.message);
  return body;
}

function findEmbedded({ run, step, outcome = "", text = "", fromNumber = 0 }) {
  const has = s => s.toLowerCase().includes(text.toLowerCase());
  const holds = q => has(q.question) || q.gold?.some(has) ||
    q.episodes.some(e => e.turns.some(t => has(t.action.join("")) || t.hits?.some(hit => has(hit.title) || has(hit.text))));
  const admits = q => (!step || q.step === +step) && q.number >= fromNumber && (!outcome || q.outcomes?.includes(outcome)) && holds(q);
  return { questions: embedded[run].questions.filter(admits), notes: [describeSample(embedded[run], +step), ...embedded[run].notes].filter(Boolean) };
}

function describeSample(run, step) {
  if (step) {
    const held = run.questions.filter(q => q.step === step).length;
    if (!run.asked[step]) return `This file holds no question of step ${step}.`;
    return held < run.asked[step] ? `This file holds ${held} of the ${run.asked[step]} questions of step ${step}.` : "";
  }
  const asked = Object.values(run.asked).reduce((sum, count) => sum + count, 0);
  const isWhole = run.questions.length === asked && run.steps.length === run.savedSteps;
  return isWhole ? "" : `This file holds ${run.questions.length} of the ${asked} questions of ${run.steps.length} of the run's ${run.savedSteps} steps.`;
}

const findQuestions = async query => (embedded ? findEmbedded(query) : ask("questions", query));
const keyOf = question => `${question.step}.${question.number}`;

// When each of a run's steps was saved. A step that was undone and taken again has another time.
const timesOf = run => new Map((run.steps ?? []).map((step, i) => [step, run.written?.[i]]));

// The questions that pass a filter, latest first. A run that goes on never changes what is being read.
class QuestionList {
  constructor(onOpen) {
    this.onOpen = onOpen;
    this.searches = 0;
    this.rows = [];
    this.openKey = "";
    $("older").onclick = () => this.extend(++this.searches);
    $("newer").onclick = async () => {
      await this.search(this.filter, this.run);
      this.rows[0]?.button.focus();
    };
  }

  // Resolves to false if a newer search has taken its place.
  async search(filter, run) {
    Object.assign(this, { filter, run, times: timesOf(run), rows: [], next: {}, notes: new Set() });
    $("questions").replaceChildren();
    $("newer").hidden = true;
    return this.extend(++this.searches);
  }

  // Asks until it has found something or read the whole run.
  async extend(search) {
    $("older").hidden = true;
    for (const before = this.rows.length; this.next && this.rows.length === before; ) {
      this.explain(this.next.fromStep ? `Searching step ${this.next.fromStep}…` : "");
      const found = await findQuestions({ ...this.filter, ...this.next }).catch(error => ({ error }));
      if (search !== this.searches) return false;
      if (found.error) {
        this.explain(`The questions could not be read: ${found.error.message}`);
        $("older").hidden = false; // which tries again
        return true;
      }
      for (const question of found.questions) this.append(question);
      for (const note of found.notes) this.notes.add(note);
      this.next = found.next;
    }
    $("older").hidden = !this.next;
    this.explain(this.rows.length === 0 ? "No episode matches." : "");
    return true;
  }

  explain(status) {
    $("listNotes").replaceChildren(...[status, ...this.notes].filter(Boolean).map(note => html("p", {}, note)));
  }

  append(question) {
    const whole = question.episodes.filter(e => e.role !== "candidate");
    const button = html("button", {}, html("span", {}, question.question),
      html("small", {}, html("b", {}, `step ${question.step}`), whole.map(e => html("i", { class: `dot ${e.outcome}`, title: verdicts[e.outcome] }))));
    button.onclick = () => this.onOpen(question);
    button.ariaCurrent = keyOf(question) === this.openKey ? "true" : null;
    this.rows.push({ question, button });
    $("questions").append(button);
  }

  mark(key) {
    this.openKey = key;
    for (const { question, button } of this.rows) button.ariaCurrent = keyOf(question) === key ? "true" : null;
  }

  // Forgets the steps that the run no longer holds as they were, and offers those that are new.
  follow(run) {
    const times = timesOf(run);
    this.run = run;
    const isGone = step => this.times.has(step) && times.get(step) !== this.times.get(step);
    for (const { question, button } of this.rows) if (isGone(question.step)) button.remove();
    this.rows = this.rows.filter(({ question }) => !isGone(question.step));
    const isWanted = step => !this.filter.step || step === +this.filter.step;
    const count = [...times].filter(([step, time]) => isWanted(step) && this.times.get(step) !== time).length;
    $("newer").textContent = count === 1 ? "Show 1 new step" : `Show ${count} new steps`;
    $("newer").hidden = count === 0;
    return count;
  }
}
