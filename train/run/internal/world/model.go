package world

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// MaxContext is the longest episode that the model is made for.
const MaxContext = 128

type object = map[string]any

// Architectures has the keys of each kind of tiny model's config, beside those that they share.
var Architectures = map[string]object{
	"qwen3": {"architectures": []string{"Qwen3ForCausalLM"}, "model_type": "qwen3", "rope_theta": 10000},
	"qwen3.5": {
		"architectures": []string{"Qwen3_5ForCausalLM"}, "model_type": "qwen3_5_text",
		"layer_types":          []string{"linear_attention", "full_attention"},
		"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 16, "linear_value_head_dim": 16,
		"rope_parameters": object{
			"rope_type": "default", "rope_theta": 10000, "partial_rotary_factor": 0.5, "mrope_section": []int{2, 1, 1},
		},
	},
}

const plainTemplate = "{% for message in messages %}<|user|> {{ message.content }} {% endfor %}<|assistant|>"

// toolTemplate writes calls as Qwen2.5's does, but with spaces where a tokenizer of whole words needs them.
const toolTemplate = `{% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}` +
	`{% for message in messages %}` +
	`{% if message.role == 'assistant' %}<|assistant|> {{ message.content }} {% for call in message.tool_calls %}` +
	`<tool_call> {"name":"search","arguments":{"query":{{ (' ' ~ call.function.arguments.query ~ ' ') | tojson }}}} </tool_call> ` +
	`{% endfor %}<|end|>` +
	`{% elif message.role == 'tool' %} <tool_response> {{ message.content }} </tool_response> ` +
	`{% else %}<|user|> {{ message.content }} {% endif %}` +
	`{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}`

// ToolWords are those of native tool calls. A model that has them also gets a chat template that writes such calls.
var ToolWords = []string{
	"search", "<tool_call>", `{"name":"search","arguments":{"query":"`, `"}}`, "</tool_call>", "<tool_response>", "</tool_response>",
}

// DescribeModel writes the config and tokenizer of a model of about 90,000 parameters, whose
// tokens are the world's words and these.
func DescribeModel(dir, architecture string, more ...string) error {
	special := []string{"<|unknown|>", "<|user|>", "<|assistant|>", "<|end|>"}
	const tags = "<think> </think> <search> </search> <information> </information> <answer> </answer>"
	words := append(strings.Fields(tags+" what is the of ? . again"), fillers...)
	for k := range kinds {
		words = append(words, relations[k][0].name, relations[k][1].name)
		for number := range 2 * wordsAHalf {
			words = append(words, nameWord(k, number/wordsAHalf, number%wordsAHalf))
		}
	}
	vocabulary, added := object{}, []object{}
	for id, token := range special {
		vocabulary[token] = id
		added = append(added, object{
			"id": id, "content": token, "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
		})
	}
	for _, word := range append(words, more...) {
		vocabulary["▁"+word] = len(vocabulary)
	}
	spaces := object{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true}

	template := plainTemplate
	if slices.Contains(more, ToolWords[0]) {
		template = toolTemplate
	}
	config := object{
		"vocab_size": len(vocabulary), "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 128,
		"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16,
		"max_position_embeddings": MaxContext, "tie_word_embeddings": true, "eos_token_id": vocabulary["<|end|>"],
	}
	maps.Copy(config, Architectures[architecture])
	for name, contents := range map[string]object{
		"config.json": config,
		"tokenizer.json": {
			"version": "1.0", "added_tokens": added, "decoder": spaces,
			"pre_tokenizer": object{"type": "Sequence", "pretokenizers": []object{{"type": "WhitespaceSplit"}, spaces}},
			"model":         object{"type": "WordLevel", "vocab": vocabulary, "unk_token": special[0]},
		},
		"tokenizer_config.json": {
			"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|end|>", "unk_token": special[0],
			"chat_template": template,
		},
	} {
		text, err := json.MarshalIndent(contents, "", " ")
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), text, 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
