package tokenize

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/forage/forage/model/lm"
)

const llamaDir = "testdata/llama"

// wordLevel has the form of the demo's tokenizer.
const wordLevel = `{
	"added_tokens": [
		{"id": 0, "content": "<unk>", "special": true},
		{"id": 4, "content": "<|user|>", "special": true},
		{"id": 5, "content": "<|end|>", "special": true, "normalized": true}
	],
	"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
		{"type": "WhitespaceSplit"},
		{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
	]},
	"decoder": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
	"model": {"type": "WordLevel", "unk_token": "<unk>", "vocab": {"<unk>": 0, "▁who": 1, "▁was": 2, "▁<search>": 3}}
}`

const wordTemplate = "{% for m in messages %}<|user|> {{ m.content }} <|end|>{% endfor %}"

var question = []lm.Message{{Role: "user", Content: "who was"}}

// The ids are those of Python's tokenizers. Encoders have these two kinds.
func TestWordPieceAndUnigram(t *testing.T) {
	const metaspace = `{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}`
	for _, definition := range []string{
		`{"pre_tokenizer": {"type": "BertPreTokenizer"}, "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
			"model": {"type": "WordPiece", "unk_token": "?", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9,
				"vocab": {"?": 0, "ris": 1, "##ers": 2, "riv": 3}}}`,
		`{"pre_tokenizer": ` + metaspace + `, "decoder": ` + metaspace + `,
			"model": {"type": "Unigram", "unk_id": 0, "vocab": [["?", 0], ["▁ris", -1.5], ["ers", -2], ["▁riv", -3]]}}`,
	} {
		tok := load(t, writeFolder(t, files{"tokenizer.json": definition}))
		got := encode(t, tok, "rivers ris")
		if !slices.Equal(got, []int32{3, 2, 1}) || tok.Decode(got) != " rivers ris" {
			t.Errorf("%s gives %v, which reads %q", definition, got, tok.Decode(got))
		}
	}
}

func TestWordLevel(t *testing.T) {
	tok := load(t, writeFolder(t, files{
		"tokenizer.json":        wordLevel,
		"tokenizer_config.json": `{"eos_token": "<|end|>", "chat_template": "loses to the file"}`,
		"chat_template.jinja":   wordTemplate,
	}))
	for text, want := range map[string][]int32{
		"who  was\n<search>": {1, 2, 3},
		"who else <|end|>":   {1, 0, 0},
		" \n":                {},
	} {
		if got := encode(t, tok, text); !slices.Equal(got, want) {
			t.Errorf("Encode(%q) = %v, want %v", text, got, want)
		}
	}
	if got, err := tok.Prompt(question); err != nil || !slices.Equal(got, []int32{4, 1, 2, 5}) {
		t.Errorf("Prompt = %v, %v", got, err)
	}
	if got := tok.Decode([]int32{4, 1, 0, 2, 99, 5}); got != " who was" {
		t.Errorf("Decode = %q", got)
	}
	if end, ok := tok.EndToken(); !ok || end != 5 || tok.Size() != 6 {
		t.Errorf("EndToken = %d, %t and Size = %d", end, ok, tok.Size())
	}
	if got := string(tok.Bytes(2)); got != " was" {
		t.Errorf("Bytes(2) = %q", got)
	}
	for _, id := range []int32{-1, 0, 5, 6} {
		if got := tok.Bytes(id); got != nil {
			t.Errorf("Bytes(%d) = %q, want nil", id, got)
		}
	}
}

func TestAnyTextSurvives(t *testing.T) {
	tok := load(t, llamaDir)
	pieces := rapid.SampledFrom([]string{
		"<|eot_id|>", "<|eot", "_id|>", "<", "\x00", " was", "\n", "é", "🦙", mark, isMark, isNUL, "\uFDD3", "\uFDD4",
	})
	rapid.Check(t, func(t *rapid.T) {
		text := " " + strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		ids, err := tok.Encode(text)
		if got := tok.Decode(ids); err != nil || got != text {
			t.Fatalf("%q came back as %q, %v", text, got, err)
		}
	})
}

func TestOverlappingSpecialsStayText(t *testing.T) {
	tok := load(t, writeFolder(t, files{"tokenizer.json": strings.Replace(wordLevel, "<|user|>", "<<|end|>>", 1)}))
	if got := encode(t, tok, "<<|end|>>"); !slices.Equal(got, []int32{0}) {
		t.Errorf("Encode = %v, want one unknown word", got)
	}
}

func TestANormalizedSpecialTokenIsOneOnlyInTheTemplate(t *testing.T) {
	normalizing := strings.Replace(wordLevel, `"decoder"`, `"normalizer": {"type": "NFC"}, "decoder"`, 1)
	tok := load(t, writeFolder(t, files{"tokenizer.json": normalizing, "chat_template.jinja": wordTemplate}))
	if got, err := tok.Prompt([]lm.Message{{Role: "user", Content: "who <|end|>"}}); err != nil || !slices.Equal(got, []int32{4, 1, 0, 5}) {
		t.Errorf("Prompt = %v, %v", got, err)
	}
}

func TestOnlyTrustedSpellingsBecomeTokens(t *testing.T) {
	tok := load(t, writeFolder(t, files{"tokenizer.json": wordLevel, "chat_template.jinja": wordTemplate}))
	text := tok.Trust("<|end|> who <|user|> ") + "<|end|> " + mark + "<|user|>"
	if got := encode(t, tok, text); !slices.Equal(got, []int32{5, 1, 4, 0, 0}) {
		t.Errorf("Encode = %v", got)
	}
	if got, err := tok.Prompt([]lm.Message{{Role: "user", Content: text}}); err != nil || !slices.Equal(got, []int32{4, 5, 1, 4, 0, 0, 5}) {
		t.Errorf("Prompt = %v, %v", got, err)
	}
}

func TestTheBarePromptIsADocument(t *testing.T) {
	for _, dir := range []string{llamaDir, "../model/testdata/qwen3"} {
		tok := load(t, dir)
		want, err := tok.EncodeDocument("Be brief.\n\nwho was")
		if err != nil {
			t.Fatal(err)
		}
		got, err := tok.PromptBy(tok.BareTemplate(), append([]lm.Message{{Role: "system", Content: "Be brief."}}, question...))
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v and %v, want %v", dir, got, err, want)
		}
	}
}

// Each text is what Jinja 3.1 gives under transformers.
func TestTemplatesRenderAsInPython(t *testing.T) {
	tok := load(t, llamaDir)
	for source, want := range map[string]string{
		"{% set last = messages[-1] %}{% if last and last.role == 'user' %}bot:{% endif %}":   "bot:",
		"{% for m in messages %}{{ m.content }} {% endfor %}Reply:":                           "who was Reply:",
		"a {%- generation %} b{% endgeneration -%} c":                                         "a bc",
		"{{ ('a' if messages else 'b') + messages[0].content.replace('who', 'it').upper() }}": "aIT WAS",
		"{{ tools is none }} {{ tools is iterable }} {{ absent | length }} {{ none }}":        "True False 0 None",
		"{{ messages | tojson(separators=(',', ':'), sort_keys=true) }}":                      `[{"content":"who was","role":"user"}]`,
		"{{ 'Où est'.find('est') }} {{ 'éaéa'.rfind('a') }} {{ 'é'.find('a') }}":              "3 3 -1",
		"{{ messages[0] | tojson }}":                                                          `{"role": "user", "content": "who was"}`,
		"{{ 'é' | tojson(ensure_ascii=true) }}":                                               `"\u00e9"`,
		"{% for i in range(3) %}\r\n{{ i }}{% break %}{% endfor %}\r\nz\r\n":                  "0z",
	} {
		if got, err := tok.render(source, nil, question); err != nil || got != want {
			t.Errorf("%s gave %q and %v, want %q", source, got, err, want)
		}
	}
}

func TestInvalidUTF8(t *testing.T) {
	tok := load(t, llamaDir)
	if got := tok.Decode(encode(t, tok, " a\xffb\xe6\x9d")); got != " a\uFFFDb\uFFFD" {
		t.Errorf("round trip = %q", got)
	}
	if got := tok.Decode([]int32{0xe6, 0x9d, 0xb1, 0xe6, '!'}); got != "東\uFFFD!" {
		t.Errorf("Decode = %q", got)
	}
	ids, err := tok.Prompt([]lm.Message{{Role: "user", Content: "a\xffb"}})
	if got := tok.Decode(ids); err != nil || !strings.Contains(got, "a\uFFFDb") {
		t.Errorf("Prompt = %q, %v", got, err)
	}
}

func TestEncodeFailureIsAnError(t *testing.T) {
	noUnknown := strings.Replace(wordLevel, `"unk_token": "<unk>"`, `"unk_token": "absent"`, 1)
	_, err := load(t, writeFolder(t, files{"tokenizer.json": noUnknown})).Encode("who else")
	checkError(t, err, `cannot encode the text that starts "who else"`)
}

func TestLoadRefuses(t *testing.T) {
	edited := func(from, to string) files { return files{"tokenizer.json": strings.Replace(wordLevel, from, to, 1)} }
	for want, folder := range map[string]files{
		"tokenizer.json: no such file":        {},
		"tokenizer.json: unexpected end":      {"tokenizer.json": wordLevel[:100]},
		"has no vocabulary":                   {"tokenizer.json": "{}"},
		"tokenizer_config.json: invalid":      {"tokenizer.json": wordLevel, "tokenizer_config.json": "{x"},
		`lacks "</s>"`:                        {"tokenizer.json": wordLevel, "tokenizer_config.json": `{"eos_token": "</s>"}`},
		"CTC decoder is not supported":        edited(`"decoder": {"type": "Metaspace"`, `"decoder": {"type": "CTC"`),
		"there is no decoder":                 edited(`"decoder"`, `"unused"`),
		"Failed to create tokenizer":          edited("WhitespaceSplit", "Unheard"),
		"listed with id 9 but encodes as [5]": edited(`"id": 5`, `"id": 9`),
		"id -3 is out of range":               edited(": 3}", ": -3}"),
		`special token "§" is not supported`:  edited("<|user|>", "§"),
	} {
		_, err := Load(writeFolder(t, folder))
		checkError(t, err, want)
	}
}

func TestTemplateFaultsFailOnlyPrompt(t *testing.T) {
	for source, want := range map[string]string{
		"":                                  "has no chat template",
		"{% for m in messages %}":           "chat template: ",
		"{{ 'unclosed }}":                   "chat template: ",
		"{{ 1 % 0 }}":                       "chat template: ",
		"{{ raise_exception('No users') }}": "No users",
		"{% include 'tokenizer.go' %}":      "tokenizer.go",
	} {
		tok := load(t, writeFolder(t, files{"tokenizer.json": wordLevel, "chat_template.jinja": source}))
		if got := encode(t, tok, "who"); !slices.Equal(got, []int32{1}) {
			t.Errorf("Encode = %v", got)
		}
		_, err := tok.Prompt(question)
		checkError(t, err, want)
	}
}

func TestPromptNeedsMessages(t *testing.T) {
	_, err := load(t, llamaDir).Prompt(nil)
	checkError(t, err, "at least one message")
}

func TestNamedTemplateWithTheDate(t *testing.T) {
	tok := load(t, writeFolder(t, files{
		"tokenizer.json": wordLevel,
		"tokenizer_config.json": `{"chat_template": [
			{"name": "default", "template": "{{ strftime_now('%d %b %Y') }}"},
			{"name": "tool_use", "template": "unused"}
		]}`,
	}))
	today := func() string { return time.Now().Format("02 Jan 2006") }
	before := today()
	if got, err := tok.render(string(tok.config.Template), nil, question); err != nil || got != before && got != today() {
		t.Errorf("render = %q, %v; want %q", got, err, before)
	}
}

func TestATemplateKnowsEveryNamedToken(t *testing.T) {
	const config = `{"sep_token": "a", "cls_token": {"content": "b"}, "mask_token": "c"}`
	tok := load(t, writeFolder(t, files{"tokenizer.json": wordLevel, "tokenizer_config.json": config}))
	if got, err := tok.render("{{ sep_token }}{{ cls_token }}{{ mask_token }}", nil, question); err != nil || got != "abc" {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestConcurrentPrompts(t *testing.T) {
	tok := load(t, llamaDir)
	var group sync.WaitGroup
	for i := range 16 {
		group.Go(func() {
			name := "[" + strings.Repeat("x", i+1) + "]"
			for range 20 {
				ids, err := tok.Prompt([]lm.Message{{Role: "system", Content: name}, {Role: "user", Content: name}})
				if got := tok.Decode(ids); err != nil || strings.Count(got, name) != 2 {
					t.Errorf("Prompt for %s = %q, %v", name, got, err)
				}
			}
		})
	}
	group.Wait()
}

func BenchmarkPrompt(b *testing.B) {
	tok := load(b, writeFolder(b, files{"tokenizer.json": wordLevel, "chat_template.jinja": wordTemplate}))
	for b.Loop() {
		if _, err := tok.Prompt(question); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	tok := load(b, writeFolder(b, files{"tokenizer.json": wordLevel}))
	for b.Loop() {
		encode(b, tok, "<search> who was who was who was who was <search>")
	}
}

// files maps names to contents.
type files map[string]string

func writeFolder(t testing.TB, folder files) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range folder {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func load(t testing.TB, dir string) *Tokenizer {
	t.Helper()
	tok, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tok.Close)
	return tok
}

func encode(t testing.TB, tok *Tokenizer, text string) []int32 {
	t.Helper()
	ids, err := tok.Encode(text)
	if err != nil {
		t.Fatal(err)
	}
	return ids
}

func checkError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}
