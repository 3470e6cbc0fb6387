package records

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
)

// A parquetFile gives its wanted columns as JSON.
type parquetFile struct {
	reader *parquet.GenericReader[any]
	fields map[string]parquet.Field
	wanted columns
	row    int
}

// guard makes an error of the library's panic, which is how it meets some damage.
func guard(err *error) {
	if cause := recover(); cause != nil {
		*err = damagedParquet(cause)
	}
}

func damagedParquet(cause any) error {
	return fmt.Errorf("the Parquet file is cut off or damaged: %v", cause)
}

func openParquet(r io.ReaderAt, size int64, wanted columns, o Options) (rows source, release func(), err error) {
	release = func() {}
	defer guard(&err)
	file, err := parquet.OpenFile(r, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, release, damagedParquet(err)
	}
	p := &parquetFile{fields: map[string]parquet.Field{}, wanted: wanted}
	sizes, read := columnSizes(file), parquet.Group{}
	for _, field := range file.Schema().Fields() {
		name := columnName(field.Name())
		switch isWanted := wanted[name] != nil; {
		case isWanted && isCoded(field):
			return nil, release, fmt.Errorf("column %q holds dates, times or decimals, which would be read as other numbers: "+
				"store them as text", field.Name())
		case !isWanted && !o.AllColumns:
		case !isWanted && sizes[field.Name()] > MaxBytes:
			o.note("the column %q is not used, and is passed over, since it is larger than %d MiB", field.Name(), MaxBytes>>20)
		default:
			p.fields[name] = field
			read[field.Name()] = field
		}
	}
	switch len(read) {
	case 0:
		return nil, release, fmt.Errorf("the file has none of the columns %s", wanted)
	case len(file.Schema().Fields()):
		p.reader = parquet.NewGenericReader[any](file)
	default:
		p.reader = parquet.NewGenericReader[any](file, parquet.NewSchema(file.Schema().Name(), read))
	}
	return p, func() { _ = p.reader.Close() }, nil
}

// columnSizes gives the bytes of each column once it is unpacked.
func columnSizes(file *parquet.File) map[string]int64 {
	sizes := map[string]int64{}
	for _, group := range file.Metadata().RowGroups {
		for _, chunk := range group.Columns {
			sizes[chunk.MetaData.PathInSchema[0]] += chunk.MetaData.TotalUncompressedSize
		}
	}
	return sizes
}

// isCoded looks at a column of values, or of lists of them.
func isCoded(column parquet.Node) bool {
	for !column.Leaf() && len(column.Fields()) == 1 {
		column = column.Fields()[0]
	}
	return column.Leaf() && codedType.MatchString(column.Type().String())
}

var codedType = regexp.MustCompile(`^(DATE|TIME|DECIMAL|INT96)`)

func (p *parquetFile) next() (raw json.RawMessage, err error) {
	defer guard(&err)
	p.row++
	if int64(p.row) > p.reader.NumRows() {
		return nil, io.EOF
	}
	rows := make([]any, 1)
	if n, err := p.reader.Read(rows); n == 0 || err != nil && !errors.Is(err, io.EOF) {
		return nil, damagedParquet(err)
	}
	row := rows[0].(map[string]any)
	record := map[string]any{}
	for name, field := range p.fields {
		value, err := plain(row[field.Name()])
		if err == nil {
			record[name] = value
		} else if p.wanted[name] != nil { // any other, such as an image, is left out
			return nil, badRow{fmt.Errorf("column %q: %w", name, err)}
		}
	}
	raw, err = json.Marshal(record)
	if len(raw) > MaxBytes {
		return nil, badRow{errTooLarge}
	}
	return raw, err
}

// plain makes a value one that JSON holds unaltered.
func plain(value any) (_ any, err error) {
	switch v := value.(type) {
	case []byte:
		return plain(string(v))
	case string:
		if !utf8.ValidString(v) {
			return nil, errors.New("invalid UTF-8")
		}
	case float32:
		if number, err := plain(float64(v)); number == nil {
			return nil, err
		}
	case float64:
		if math.IsNaN(v) { // which is how pandas leaves a number out
			return nil, nil
		}
		if math.IsInf(v, 0) {
			return nil, errors.New("an infinite number")
		}
	case []any:
		for i := 0; i < len(v) && err == nil; i++ {
			v[i], err = plain(v[i])
		}
	case map[string]any:
		for key := range v {
			if v[key], err = plain(v[key]); err != nil {
				break
			}
		}
	}
	return value, err
}

func (p *parquetFile) locate(err error) (int, error) { return p.row, err }
