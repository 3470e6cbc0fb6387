package dataset

import (
	"encoding/json"
	"reflect"
	"testing"
)

func TestSupportingSentencesAreReadAndWritten(t *testing.T) {
	const (
		pairs = `"context":[["Ada",["Ada wrote."," She was born in Bath."]],["Bath",["Bath is on the Avon."]]],
			"supporting_facts":[["Ada",1],["Bath",0],["Bath",902],["Bath",-1],["Cork",0]]`
		columns = `"metadata":{
			"context":{"title":["Ada","Bath"],"sentences":[["Ada wrote.","She was born in Bath."],["Bath is on the Avon."]]},
			"supporting_facts":{"title":["Ada","Bath","Ada"],"sent_id":[1,0]}}`
	)
	want := map[string][]string{"Ada": {"She was born in Bath."}, "Bath": {"Bath is on the Avon."}}
	for _, evidence := range []string{pairs, columns} {
		read := mustRead(t, write(t, `{"question":"q","answer":"Avon",`+evidence+`}`)).Questions[0]
		written, err := json.Marshal(read.Row())
		if err != nil {
			t.Fatal(err)
		}
		reread := mustRead(t, write(t, string(written))).Questions[0]
		if !reflect.DeepEqual(read.GoldSentences, want) || !reflect.DeepEqual(reread.GoldSentences, want) {
			t.Errorf("%s gave %q, and once written %q", evidence, read.GoldSentences, reread.GoldSentences)
		}
	}
}
