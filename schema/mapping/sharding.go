package mapping

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/internal/suggest"
)

// BucketFieldName is the name of the field that holds a tuple's bucket, and of the index on it.
const BucketFieldName = "bucket_id"

// ShardingOptions are the settings of a space that is divided among the storages of a vshard cluster.
type ShardingOptions struct {
	BucketCount uint32
	Function    string
	// Key names the fields that are hashed; nil selects the whole key.
	Key     []string
	KeyLine int `json:"-"`
}

// Sharding says how the tuples of a space get their buckets. It is stored.
type Sharding struct {
	BucketCount uint32 `msgpack:"bucket_count"`
	Function    string `msgpack:"function"`
	// KeyParts are the indexes in TupleLayout.Key of the hashed fields, in the order in which they are hashed.
	KeyParts []int `msgpack:"key_parts"`
	// Field is the number of the field that holds the bucket. No mapping fills it.
	Field int `msgpack:"field"`
}

// IsBucketField reports whether the field with the given number holds the tuple's bucket.
func (l *TupleLayout) IsBucketField(number int) bool {
	return l.Sharding != nil && l.Sharding.Field == number
}

// ListShardingFields returns the numbers of the hashed fields.
func (l *TupleLayout) ListShardingFields() []int {
	var numbers []int
	for _, part := range l.Sharding.KeyParts {
		numbers = append(numbers, l.Key[part])
	}
	return numbers
}

// FormatSharding describes the bucket of a tuple, as in strcrc32(id) of 3000 in field 2.
func (l *TupleLayout) FormatSharding() string {
	if l.Sharding == nil {
		return "none"
	}
	var names []string
	for _, number := range l.ListShardingFields() {
		names = append(names, l.Fields[number].Name)
	}
	return fmt.Sprintf("%s(%s) of %d in field %d", l.Sharding.Function, strings.Join(names, ", "), l.Sharding.BucketCount, l.Sharding.Field)
}

// NewBucketField returns the definition of the field that holds the bucket.
func NewBucketField() Field {
	return Field{Name: BucketFieldName, DeclaredType: "unsigned", NullReplacement: msgp.AppendUint(nil, 0)}
}

// addBucketField gives the bucket the field that target prescribes, or else a new last one.
func (b *layoutBuilder) addBucketField(root *Spec, options *ShardingOptions, target ExistingFormat) {
	if options == nil {
		return
	}
	sharding := &Sharding{BucketCount: options.BucketCount, Function: options.Function, Field: target.GetBucketField(len(b.Fields))}
	for len(b.Fields) <= sharding.Field {
		b.Fields = append(b.Fields, Field{Name: b.getUniqueName(fmt.Sprint("unused_", len(b.Fields)), ""), NullReplacement: []byte{packedNil}})
	}
	if owner := b.Fields[sharding.Field].SourceColumn; owner != "" {
		b.addProblem(root.Line, "%s goes to field %d, which holds the bucket of space %s; give the column another field", owner, sharding.Field, root.Space)
	}
	if number := b.FindField(BucketFieldName); number >= 0 && number != sharding.Field {
		b.addProblem(root.Line, "%s is named %s, which vshard needs for the bucket; give the field another name", b.Fields[number].SourceColumn, BucketFieldName)
	}
	b.Fields[sharding.Field] = NewBucketField()

	var keyNames []string
	for _, number := range b.Key {
		keyNames = append(keyNames, b.Fields[number].Name)
	}
	hashedNames := options.Key
	if hashedNames == nil {
		hashedNames = keyNames
	}
	for _, name := range hashedNames {
		part := slices.IndexFunc(keyNames, func(keyName string) bool { return strings.EqualFold(keyName, name) })
		if part < 0 {
			b.addProblem(options.KeyLine, "the sharding_key of space %s has %q, which is not in the space's key (%s); a row's bucket must follow from its key%s",
				root.Space, name, strings.Join(keyNames, ", "), suggest.FormatHint(name, keyNames))
			return
		}
		sharding.KeyParts = append(sharding.KeyParts, part)
	}
	b.Sharding = sharding
}

// GetBucketField returns the number of the field that holds the bucket, given fieldCount other fields.
func (f *ExistingFormat) GetBucketField(fieldCount int) int {
	if f.BucketField == nil {
		return fieldCount
	}
	return *f.BucketField
}
