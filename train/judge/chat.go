package judge

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/rollout"
)

type model struct {
	client   *chat.Client
	settings Settings
}

// New makes a judge of a chat model, which is decoded greedily.
func New(client *chat.Client, s Settings) Judge { return model{client, s} }

func (m model) request(prompt string, namesAndValues ...string) lm.ChatRequest {
	return lm.ChatRequest{Messages: chat.Messages(prompt, namesAndValues...), MaxTokens: m.settings.ReplyTokens}
}

func (m model) Rate(ctx context.Context, c Case) (Verdict, error) {
	s := m.settings
	prompts := map[Aspect]string{
		Thinking: s.ThinkPrompt,
		Query:    s.QueryPrompt,
		Answer:   s.AnswerPrompt,
		Results:  s.ResultsPrompt,
		Proposal: s.TaskPrompt,
	}
	prompt, known := prompts[c.Aspect]
	if !known {
		return Verdict{}, fmt.Errorf("a judge cannot rate %q", c.Aspect)
	}
	var gold []string
	for _, answer := range c.Gold {
		gold = append(gold, quote(answer))
	}
	request := m.request(prompt,
		"text", quote(c.Text),
		"question", quote(c.Question),
		"gold", strings.Join(gold, " or "),
		"history", history(c.History, s.HistoryCharacters),
		"passages", quote(passages(c.Hits)),
	)
	return chat.Ask(ctx, m.client, request, readVerdict)
}

func (m model) Guess(ctx context.Context, question string) (string, error) {
	return chat.Ask(ctx, m.client, m.request(m.settings.GuessPrompt, "question", quote(question)), func(r lm.Reply) (string, error) {
		if r.CutOff {
			return "", errTooLong
		}
		return strings.TrimSpace(r.Text), nil
	})
}

var disarm = strings.NewReplacer("<", "‹", ">", "›")

// quote makes text one line between quotes that it cannot close, and that holds no tag. So a
// judge that repeats the text does not repeat a score.
func quote(text string) string { return strconv.Quote(disarm.Replace(text)) }

func passages(hits []search.Hit) string {
	var texts []string
	for _, hit := range hits {
		texts = append(texts, strings.TrimPrefix(hit.Title+": "+hit.Text, ": "))
	}
	return strings.Join(texts, " | ")
}

func history(turns []*rollout.Turn, characters int) string {
	if len(turns) == 0 {
		return "none"
	}
	var text strings.Builder
	for i, turn := range turns {
		fmt.Fprintf(&text, "\n%d. thought %s", i+1, quote(turn.Thought()))
		for _, call := range turn.Exchanges() {
			seen := []rune(passages(call.Hits))
			seen = seen[:min(len(seen), characters)]
			fmt.Fprintf(&text, "; %s %s; saw %s", call.Tool, quote(call.Argument), quote(string(seen)))
		}
	}
	return text.String()
}

var (
	errTooLong  = errors.New("it is too long")
	lastScore   = regexp.MustCompile(`<score>\s*(\+?1|0|[-−]1)\s*</score>\s*$`)
	explanation = strings.NewReplacer("<explanation>", "", "</explanation>", "")
)

// readVerdict reads the score field at the very end of a reply, and nothing else as a score.
func readVerdict(r lm.Reply) (Verdict, error) {
	found := lastScore.FindStringSubmatch(r.Text)
	switch {
	case r.CutOff:
		return Verdict{}, errTooLong
	case found == nil:
		return Verdict{}, errors.New("it does not end with -1, 0 or 1 between <score> and </score>")
	}
	score, err := strconv.Atoi(strings.Replace(found[1], "−", "-", 1))
	return Verdict{score, strings.TrimSpace(explanation.Replace(strings.TrimSuffix(r.Text, found[0])))}, err
}
