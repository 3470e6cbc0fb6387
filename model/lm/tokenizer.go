package lm

// A Message is one entry of a conversation.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// A Tokenizer converts between text and token ids. It is safe for concurrent use.
type Tokenizer interface {
	// Encode treats all of text as text: the spelling of a special token does not
	// become that token, and nothing is added at either end.
	Encode(text string) ([]int32, error)
	// Decode joins the tokens' bytes and leaves out special tokens. Bytes that are
	// not UTF-8 become U+FFFD.
	Decode(tokens []int32) string
	// Prompt renders messages with the model's chat template, up to where the
	// assistant starts to speak. The messages' contents are encoded as text.
	Prompt(messages []Message) ([]int32, error)
}
