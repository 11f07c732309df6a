package preflight

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/sink/tarantool"
)

// TargetRegistry finds targets that are the same instance, or members of the same replica set. It is safe for concurrent use.
type TargetRegistry struct {
	mutex      sync.Mutex
	identities map[string]tarantool.Identity
}

// Register records the instance that a dial of the target name has reached, unless another target has it.
// conn and dialError are the results of that dial.
func (r *TargetRegistry) Register(name string, conn *tarantool.Conn, dialError error) error {
	identity, isReached := tarantool.FindIdentity(conn, dialError)
	if !isReached {
		return nil
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, otherName := range slices.Sorted(maps.Keys(r.identities)) {
		other := r.identities[otherName]
		// Instances that were started from copies of one snapshot have the same UUIDs, and are independent.
		isCopy := identity.InstanceID == other.InstanceID && identity.ProcessID != other.ProcessID
		if otherName == name || identity.ReplicaSetID != other.ReplicaSetID || isCopy {
			continue
		}
		relation := "are members of the same replica set, " + identity.ReplicaSetID
		if identity.ProcessID == other.ProcessID {
			relation = "are the same instance, " + identity.InstanceID
		}
		return errorclass.MarkPermanent(fmt.Errorf("the targets %s and %s %s; list it once in tarantool.targets", min(name, otherName), max(name, otherName), relation))
	}
	if r.identities == nil {
		r.identities = map[string]tarantool.Identity{}
	}
	r.identities[name] = identity
	return nil
}

// Unregister removes the target name.
func (r *TargetRegistry) Unregister(name string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.identities, name)
}

// CopyTargets returns a registry with only the targets in names.
func (r *TargetRegistry) CopyTargets(names []string) *TargetRegistry {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	identities := maps.Clone(r.identities)
	maps.DeleteFunc(identities, func(name string, _ tarantool.Identity) bool { return !slices.Contains(names, name) })
	return &TargetRegistry{identities: identities}
}
