package recipe

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var joiner = regexp.MustCompile(` (and|or) `)

func TestTheMigrationPageIsGenerated(t *testing.T) {
	listed := 0
	checkTables(t, "../../docs/migrating.md", func(whose string) string {
		table := "| " + whose + " | Forage | Note |\n|---|---|---|\n"
		for _, row := range translations {
			if row.whose != whose {
				continue
			}
			ours := "none"
			if row.ours != "" {
				ours = "`" + joiner.ReplaceAllString(row.ours, "` $1 `") + "`"
			}
			table += fmt.Sprintf("| `%s` | %s | %s |\n", strings.Join(strings.Fields(row.theirs), "`, `"), ours, row.remark)
			listed++
		}
		return table
	})
	if listed != len(translations) {
		t.Errorf("the page has room for %d of %d rows: give each trainer a table", listed, len(translations))
	}
}

// loadConfig returns the error of loading a file with this text.
func loadConfig(t *testing.T, text string) error {
	t.Helper()
	path := filepath.Join(t.TempDir(), "theirs.yaml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	overrides, err := ReadConfig(path)
	if err != nil {
		return err
	}
	_, err = Load(true, overrides...)
	return err
}

func parseSet(text string) error {
	_, err := ParseSet(text)
	return err
}

// nested writes a.b.c as a mapping within a mapping.
func nested(key string) string {
	return "{" + strings.ReplaceAll(key, ".", ": {") + ": 1" + strings.Repeat("}", 1+strings.Count(key, "."))
}

func TestEveryForeignKeyIsRefusedWithOurs(t *testing.T) {
	for _, row := range translations {
		advice := "use " + row.ours
		if row.ours == "" {
			advice = "remove it, since Forage has no equivalent"
		}
		if row.remark != "" { // which also shows that no earlier row took the key
			advice += ". " + strings.TrimSuffix(withoutMarkdown(row.remark), ".")
		}
		for key := range strings.FieldsSeq(strings.ReplaceAll(row.theirs, "*", "x")) {
			want := fmt.Sprintf("%q is %s's setting: %s", key, row.whose, advice)
			for route, err := range map[string]error{
				"--set":         parseSet(key + "=1"),
				"--set with +":  parseSet("+" + key + "=1"),
				"--set with ++": parseSet("++" + key + "=1"),
				"a dotted key":  loadConfig(t, key+": 1"),
				"a key with +":  loadConfig(t, "+"+key+": 1"),
				"nested keys":   loadConfig(t, nested(key)),
			} {
				if err == nil || !strings.HasSuffix(err.Error(), want) {
					t.Errorf("%s gave %v, want %s", route, err, want)
				}
			}
		}
	}
}

func TestTranslationsNameSettingsThatExist(t *testing.T) {
	quotedKey := regexp.MustCompile("`([a-z_]+\\.[a-z0-9_.]+)`")
	for _, row := range translations {
		names := joiner.Split(row.ours, -1)
		for _, quoted := range quotedKey.FindAllStringSubmatch(row.remark, -1) {
			names = append(names, quoted[1])
		}
		for _, name := range names {
			if name == "" || strings.HasPrefix(name, "--") || strings.HasPrefix(name, "forage ") {
				continue
			}
			key, value, hasValue := strings.Cut(name, "=")
			if !slices.Contains(Keys(), key) {
				t.Errorf("the row of %s names %s, which is no setting", row.theirs, key)
			} else if hasValue {
				if err := loadConfig(t, key+": "+value); err != nil {
					t.Errorf("the row of %s advises %s: %v", row.theirs, name, err)
				}
			}
		}
	}
}

func TestRemarksAreSentencesAndExplainEachMissingEquivalent(t *testing.T) {
	for _, row := range translations {
		if (row.ours == "" || row.remark != "") && !strings.HasSuffix(row.remark, ".") {
			t.Errorf("the row of %s needs a remark that ends with a full stop, and has %q", row.theirs, row.remark)
		}
	}
}

func TestNoForeignKeyIsOneOfOurs(t *testing.T) {
	for _, f := range defaultFields(t, true) {
		if err := refuseForeign(f.key); err != nil {
			t.Errorf("our own key is taken for another's: %v", err)
		}
	}
}

func TestWhatForeignKeysAreTold(t *testing.T) {
	for set, want := range map[string]string{
		"num_generations=8": `--set num_generations=8: "num_generations" is TRL's setting: use samples`,
		"+max_turns=2":      `--set +max_turns=2: "max_turns" is Search-R1's setting: use episode.turns`,
		"trainer.nnodes=2": `--set trainer.nnodes=2: "trainer.nnodes" is verl's setting: remove it, since Forage has no equivalent. ` +
			"One machine trains, and others can sample (docs/scaling.md#rollouts-on-vllm-servers)",

		// A slip in a section that both have is still taken for a slip.
		"critic.clipp=1":     `--set critic.clipp=1: unknown setting "critic.clipp"; did you mean critic.clip?`,
		"retriever.retry=1":  `--set retriever.retry=1: unknown setting "retriever.retry"; did you mean retriever.retries?`,
		"+data=train.ndjson": `--set +data=train.ndjson: unknown setting "+data"; did you mean data?`,
	} {
		if err := parseSet(set); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAWholeForeignConfigIsRefusedAtItsFirstKey(t *testing.T) {
	const rest = "\ncritic:\n  optim: {lr: 1e-5}\nretriever:\n  topk: 3\ntrainer:\n  logger: [console]\n"
	for start, want := range map[string]string{
		"data:\n  train_files: a.parquet":               `:2: "data.train_files" is verl's setting: use data`,
		"data:\n  tokenizer: null\n  train_files: a":    `:2: "data.tokenizer" is in one of verl's sections`,
		"actor_rollout_ref:\n  actor:\n    _target_: x": `:3: "actor_rollout_ref.actor._target_" is in one of verl's sections`,
		"defaults:\n  - ppo_trainer\n  - _self_":        `:1: "defaults" is verl's setting`,
		"hydra:\n  searchpath: [a]":                     `:2: "hydra.searchpath" is verl's setting`,
		"seed: 42\ntemperature: 0.7\nbeta: 0.04":        `:3: "beta" is TRL's setting: use loss.kl`,
	} {
		if err := loadConfig(t, start+rest); err == nil || !strings.Contains(err.Error(), "theirs.yaml"+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
