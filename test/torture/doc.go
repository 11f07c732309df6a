// Package torture tests the consistency guarantee as a black box: a space whose state is ready
// equals the source's SELECT at the position in ReplicationLog.
//
// A seed selects the servers and a sequence of writes, schema changes and faults. After every
// commit the test records the end of the binlog and its own SELECT for each space. It also samples
// Tarantool at each batch, and compares each ready space with the record for the sampled position.
// At the end every space must be ready and equal to the source, and its index lookups must return
// the same rows as the source's.
//
// Two more properties are checked. A refreshing space must have every row that the source has had
// since the space was last ready, or that a RENAME added. And every space must become ready while
// writes and small schema changes continue, both in a rate-limited load and after the last fault.
//
// Each seed adds a random subset of features to the common tables: kinds of key, cascade, query and
// recurring operation, and a second target. Seeds 1 to 5, 6 to 10 and so on have every feature once
// between them. The second target is a replica set, which is suspended, killed, emptied, restored from
// a backup and failed over. Its seeds also fail over to a replica of the source.
//
// With the feature vshard, three targets are the storages of a cluster, and each sample is checked for
// its readable buckets. Buckets move, and are held in mid-move, beside the workload and every fault.
//
//	TORTURE_SEEDS     the number of seeds to run (5, one for each source)
//	TORTURE_FIRST     the first seed (1)
//	TORTURE_SEED      run only this seed; the steps are reproducible, their timing is not
//	TORTURE_FEATURES  the features of every seed, such as grandparent,hash-key (a random subset)
//	TORTURE_PARALLEL  the number of seeds that run concurrently (4)
package torture
