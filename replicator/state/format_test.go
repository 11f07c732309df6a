package state

import (
	"fmt"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/schema/view"
	"github.com/replicatord/replicatord/sink"
)

// The samples set every field, since an empty one is not stored.
var (
	samplePlan = Plan{SpaceName: "users", RemovedFields: []int{1}, MappingFingerprint: "mapping", FilterFingerprint: "filter", Calls: []string{"0.insert"}, TupleLayout: mapping.TupleLayout{
		Key: []int{1, 0}, FieldIndexes: [][]int{{0, 1}}, IsManaged: true,
		Sharding: &mapping.Sharding{BucketCount: 30, Function: "mpcrc32", KeyParts: []int{1}, Field: 2},
		Fields: []mapping.Field{{
			Name: "n", SourceColumn: "db.t.c", MappingIndex: 1, ConfiguredType: "string", DeclaredType: "scalar", Type: "any", Collation: "unicode_ci",
			SourceCollation: "utf8mb4_general_ci", IsNormalized: true, NullReplacement: []byte{0xc0},
		}},
	}}
	sampleCompiledPlan = Plan{QueryFingerprint: "query", ViewFingerprint: "view", Compiled: &view.Plan{Spaces: []*view.Space{{
		Name: "hidden", Layout: mapping.TupleLayout{Fields: []mapping.Field{{AbsentValue: []byte{0}}}}, LookupFields: [][]int{{1}}, Inputs: []int{1},
		Specs: []mapping.Spec{{Pattern: schema.Pattern{Database: "db", Table: "t"}, Where: "a", SourceName: "eu", UniqueColumns: []string{"c"}, Columns: []mapping.Column{{
			Name: "c", Path: "$", Expression: "-c", Format: "integer",
			Comparison: value.Comparison{Domain: "text", Collation: "a", ColumnCollation: "b", IsSortKey: true, IsDescending: true, IsExtremum: true},
		}}}},
		View: &mapping.View{
			Parts: []string{"\x91"}, Root: mapping.Step{Kind: mapping.FirstRowStep}, RootConditions: []mapping.Condition{{Slot: -1, Rejected: "\xc0"}},
			RootAssignments: []mapping.Assignment{{Field: 1, FirstPart: 2, LastPart: 3}},
			Links: []mapping.Link{{
				Parent: 1, KeyFields: []int{1}, ParentKeyFields: []int{2}, KeySlots: []int{-1}, ParentIndexFields: []int{3}, HasOneParent: true, HasRootKey: true,
				Guards: []mapping.Condition{{Slot: -2}}, Conditions: []mapping.Condition{{Slot: -3}}, Assignments: []mapping.Assignment{{Field: 2}},
				Steps: []mapping.Step{{
					IndexFields: []int{1}, HasFlag: true, Outputs: []mapping.Output{{Slot: 2, Field: 3, Constant: "\x01", Absent: "\x00"}},
					Aggregates: []mapping.Aggregate{{Slot: 3, FlagField: 1, OperandField: 2, IsAverage: true, Scale: 4, Encoding: mapping.TextEncoding, Default: "0", Absent: "\xc0"}},
				}},
			}},
		},
	}}}}
	sampleResync = Resync{
		IsLoading: true, StartedEmpty: true, NeedsDiscovery: true, HasPartialTransaction: true, SchemaError: "unfit", GuardError: "blocked",
		StartedScanCount: 1, FinishedScanCount: 2, LastTableID: 3, Cutoffs: map[string]string{"w": "c"},
		Next: &Job{DeleteOrphans: true, OrphanTables: []change.TableRef{{MappingIndex: 1, ID: 4}}},
		Current: &Job{
			Cause: "cause", CountDeletions: true, DeleteOrphans: true, TableIDs: []uint32{4}, SuspendWrites: true, IsRateLimited: true, StaleReason: "doubt", IsStarted: true,
			LastTargetKey: "\x91\xcc\xff", TupleCount: 5, OrphanCount: 6, Cursor: rowcodec.Cursor{{0xff}, {}}, IsJoined: true, RowsDone: 7, RowsTotal: 8,
		},
		Verification: &Verification{Job: &Job{IsFull: true, IsRepair: true}, VerifiedAt: 9, IntervalStart: 10, RepairCount: 11},
	}
	parent      = ddl.Name{Database: "db", Table: "parent"}
	sampleTable = change.TableState{TableRef: change.TableRef{MappingIndex: 1, ID: 4, Name: ddl.Name{Database: "db", Table: "t"}}, IsShadow: true, Version: &schema.TableVersion{
		Signature: "signature", Ancestors: []schema.Table{{Name: parent}}, NewParents: []ddl.Name{parent},
		Expressions: []schema.ExpressionResult{{Column: value.Column{Name: "-c", IsExpression: true}, OperandTypes: []string{"int"}}},
		Table: schema.Table{
			Name: ddl.Name{Database: "db", Table: "t"}, Engine: "InnoDB", HiddenColumnCount: 1, IsVersioned: true, IsComplete: true, RowCount: 2, ByteCount: 3,
			Columns: []value.Column{{
				Name: "c", Type: "enum", Definition: "enum('a')", Charset: "latin1", Collation: "latin1_bin", IsNullable: true, IsGenerated: true, Labels: []string{"a"},
				Virtual: &value.VirtualExpression{Inputs: []string{"i"}, Function: "date", UsesTimeZone: true, UsesLocale: true, ParsesDates: true, VolatileFunction: "RAND()"},
			}},
			UniqueKeys:          []schema.UniqueKey{{Name: "PRIMARY", Columns: []string{"c"}, Order: schema.SortedIndex, Parts: []schema.IndexPart{{IsDescending: true, PrefixLength: 5}}}},
			NullableUniqueKeys:  []schema.UniqueKey{{Name: "u"}},
			ForeignKeys:         []ddl.ForeignKey{{Columns: []string{"c"}, Parent: parent, ParentColumns: []string{"id"}, OnDelete: ddl.Cascade, OnUpdate: ddl.SetNull, Name: "f"}},
			NoActionForeignKeys: []ddl.ForeignKey{{Parent: parent}},
			DefaultCollation:    "latin1_bin", AutoIncrementColumn: "id", GeneratedColumnInputs: []string{"i"}, IsFromCatalog: true, IsHiddenColumnCountUnknown: true,
			RestrictedAccount: "account",
		},
	}, Identity: change.TableIdentity{
		Server: "server", CreateTime: 1, ExplainedAfter: 2, ExplainedUntil: 3, ColumnDigest: "c", AncestorDigest: "a", UnloggedChangeTime: 4,
		Sentinels:  []change.Sentinel{{Key: "\x91\x01", Exists: true, Digest: "5", IsReinserted: true}},
		Statistics: &schema.TableStatistics{UpdateTime: 6, RowCount: 7},
	}, Renames: []change.ColumnRename{{OldName: "b", NewName: "c"}}}
	samplePrepared = Prepared{AffectsAllSpaces: true, SpaceIDs: []uint32{600}, Keys: map[uint32][]string{601: {"\x91\xcc\xff"}}}
	sampleRequest  = sink.ResyncRequest{Cause: "cause", Keys: []string{"\x91\x01"}, IsGuarded: true, IsForced: true, IsEmptied: true,
		AllowsTruncation: true, ConfigFingerprint: "config",
		IsLimitedToInputs: true, InputRequests: map[string]sink.ResyncRequest{"input": {Cause: "cause"}}}
	sampleCheckpoint = Checkpoint{AppliedChangeCount: 9, DecoderFingerprint: "decoding", IsRepointed: true, IsCrashUnsafe: true, ResumePoint: binlog.ResumePoint{
		Position: change.Position{File: "bin.000002", Offset: 1 << 33}, LogIdentity: change.LogIdentity{FileCreated: 1, EventOffset: 2, EventChecksum: 3},
		Server: "server", GTIDs: "0-1-5", IsAnonymous: true,
		GTIDsFrom: change.Position{File: "bin.000001", Offset: 4}, GTIDDumpUntil: change.Position{File: "bin.000003", Offset: 5},
	}}
)

// readPinnedRecord returns what deployed daemons have stored. A field may be added to a file, but not renamed.
func readPinnedRecord(t *testing.T, name string) string {
	text, err := os.ReadFile("testdata/" + name + ".txt")
	require.NoError(t, err)
	stored, err := strconv.Unquote(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	return stored
}

func TestRecordsKeepTheirStoredForm(t *testing.T) {
	var stored sink.StoredState
	for kind, sample := range map[sink.Kind]any{
		sink.KindPlan: samplePlan, sink.KindResync: sampleResync, sink.KindTable: sampleTable, sink.KindPrepared: samplePrepared, sink.KindRequest: sampleRequest,
	} {
		packed := readPinnedRecord(t, string(kind))
		require.Equal(t, fmt.Sprintf("%+q", packed), fmt.Sprintf("%+q", sink.Encode(sample)), kind)
		stored.Records = append(stored.Records, sink.Record{Kind: kind, Space: 600, Name: "xid", Value: []byte(packed)})
	}
	stored.Records = append(stored.Records, sink.Record{Kind: "owed", Space: 600, Name: "a"}, sink.Record{Kind: "refused", Space: 600, Name: "b"},
		sink.Record{Kind: "of a later version", Space: 601})
	records, err := DecodeRecords(&stored)
	require.NoError(t, err)
	require.Equal(t, &Records{
		Prepared: map[string]Prepared{"xid": samplePrepared},
		Spaces: map[uint32]*Space{600: {
			Plan: &samplePlan, Resync: sampleResync.decode(), Tables: []change.TableState{sampleTable},
			PendingKeys: []string{"a"}, RejectedKeys: []string{"b"}, TruncationRequests: map[string]string{"xid": "config"},
		}},
	}, records)
}

func TestCompiledPlanKeepsItsStoredForm(t *testing.T) {
	record := sink.Record{Value: []byte(readPinnedRecord(t, "compiled_plan"))}
	require.Equal(t, fmt.Sprintf("%+q", []byte(record.Value)), fmt.Sprintf("%+q", sink.Encode(sampleCompiledPlan)))
	var decoded Plan
	require.NoError(t, record.Decode(&decoded))
	require.Equal(t, sampleCompiledPlan, decoded)
}

func TestResyncStateSurvivesItsStoredForm(t *testing.T) {
	decoded := sampleResync.decode()
	require.Equal(t, resync.CountOrphans, decoded.Current.Phase)
	require.Equal(t, resync.CountAndSuspendWrites, decoded.Current.Guard)
	require.True(t, decoded.Current.Orphans.IsWholeSpace, "a job with no OrphanTables, as in format 1")
	require.False(t, decoded.Next.Orphans.IsWholeSpace)
	require.Equal(t, &sampleResync, EncodeResync(decoded))
}

func TestCheckpointKeepsItsStoredForm(t *testing.T) {
	position := sink.Checkpoint{File: "bin.000002", Offset: 1 << 33, Server: "server", Resume: readPinnedRecord(t, "checkpoint")}
	require.Equal(t, position, sampleCheckpoint.Encode())
	checkpoint, err := DecodeCheckpoint(position)
	require.NoError(t, err)
	require.Equal(t, sampleCheckpoint, checkpoint)
}

func TestSamplesSetEveryField(t *testing.T) {
	set := map[string]bool{}
	var visitFields func(reflect.Value)
	visitFields = func(v reflect.Value) {
		switch v = reflect.Indirect(v); v.Kind() {
		case reflect.Slice:
			for _, element := range v.Seq2() {
				visitFields(element)
			}
		case reflect.Struct:
			for field, content := range v.Fields() {
				name := v.Type().String() + "." + field.Name
				set[name] = set[name] || !content.IsZero() || field.Tag.Get("msgpack") == "-"
				visitFields(content)
			}
		}
	}
	for _, sample := range []any{samplePlan, sampleCompiledPlan, sampleResync, sampleTable, samplePrepared, sampleRequest, sampleCheckpoint} {
		visitFields(reflect.ValueOf(sample))
	}
	for name, isSet := range set {
		require.True(t, isSet, "%s is stored; set it in its sample, and add it to the file in testdata", name)
	}
}
