package recipe

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/selfplay"
)

const (
	answerAlone  = "reply with the answer alone, in as few words as you can."
	nativePrompt = "Find the answer to the question below, with the help of your tools. Once you know it, " + answerAlone +
		"\n\nQuestion: {question}"
	// thoughtfulPrompt is only for rewards that need a thought, since Llama's form of call has no room for one.
	thoughtfulPrompt     = "Begin every reply by reasoning between <think> and </think>. " + nativePrompt
	nativeBriefly        = "Reply with the answer alone, in as few words as you can."
	nativeProposerPrompt = "Write a hard question, starting from the document below. With your tools, find a document about " +
		"something that it names, read it, and go on from there to a third and further. " +
		"The question must need every link of this chain, so that no one document answers it, and it must have one short answer. " +
		"To finish, reply with <chain>the links, with ; between them</chain>, then <question>the question</question>, " +
		"then <answer>its answer</answer>.\n\nDocument: {document}"
)

// fitPromptsToProtocol gives each prompt that is a default the wording of the chosen protocol. It goes by the text, since a run's
// config holds its prompts whether or not the user wrote them.
func (s *Settings) fitPromptsToProtocol() {
	isNative := s.Episode.Kind == rollout.Native
	fit := func(prompt *string, withTags, native string) {
		if isNative && *prompt == withTags {
			*prompt = native
		} else if !isNative && *prompt == native {
			*prompt = withTags
		}
	}
	switch prompt := &s.Episode.Prompt; {
	case isNative && (*prompt == searchR1Protocol.Prompt || *prompt == selfplay.SolverPrompt):
		*prompt = nativePrompt
		if s.Reward.Judge.Think != 0 || s.Reward.Gate.Rule == "deliberate" {
			*prompt = thoughtfulPrompt
		}
	case !isNative && (*prompt == nativePrompt || *prompt == thoughtfulPrompt):
		*prompt = searchR1Protocol.Prompt
		if s.Episode.Offers(rollout.Open) {
			*prompt = selfplay.SolverPrompt
		}
	}
	fit(&s.SelfPlay.Prompt, selfplay.Defaults().Prompt, nativeProposerPrompt)
	fit(&s.Eval.RAGPrompt, evalDefaults.RAGPrompt, strings.Replace(evalDefaults.RAGPrompt, briefly, nativeBriefly, 1))
	fit(&s.Eval.ClosedPrompt, evalDefaults.ClosedPrompt, strings.Replace(evalDefaults.ClosedPrompt, briefly, nativeBriefly, 1))
}

// A Schema is a JSON Schema, as text.
type Schema string

// UnmarshalYAML also takes a mapping, as one would write it in a config.
func (s *Schema) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return node.Decode((*string)(s))
	}
	text, err := jsonOf(node)
	*s = Schema(text)
	return err
}

// jsonOf keeps the order of keys, which is the order in which the model is shown them.
func jsonOf(node *yaml.Node) (string, error) {
	var parts []string
	for _, child := range node.Content {
		part, err := jsonOf(child)
		if err != nil {
			return "", err
		}
		parts = append(parts, part)
	}
	switch node.Kind {
	case yaml.SequenceNode:
		return "[" + strings.Join(parts, ", ") + "]", nil
	case yaml.MappingNode:
		var pairs []string
		for i := 0; i < len(parts); i += 2 {
			key, _ := json.Marshal(node.Content[i].Value) // as text, even if YAML would read a number
			pairs = append(pairs, string(key)+": "+parts[i+1])
		}
		return "{" + strings.Join(pairs, ", ") + "}", nil
	}
	var value any
	if err := node.Decode(&value); err != nil {
		return "", err
	}
	text, err := json.Marshal(value)
	return string(text), err
}
