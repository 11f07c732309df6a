-- The error codes that the daemon acts on. errors.go has the same numbers.
local errors = {
    -- Another daemon holds the lease.
    STANDBY = 30001,
    -- The request's epoch or sequence number is not the current one.
    FENCED = 30002,
    -- An external writer has changed ReplicationLog.
    POSITION_MODIFIED = 30003,
    -- The batch has coalesced changes for a space that requires ordering.
    COALESCING_UNSAFE = 30004,
    -- The stored tuples violate a configured index.
    INDEX_VIOLATED = 30005,
    -- The configuration or the stored state requires operator action.
    PERMANENT = 30006,
    -- The schema has changed since the spaces were prepared.
    SPACE_CHANGED = 30007,
    -- The binlog_pos_key is in use for spaces that the daemon does not map.
    OTHER_SPACES = 30008,
    -- The instance cannot commit the daemon's transactions.
    NOT_WRITABLE = 30009,
}

---@param code integer
---@param template string? for string.format
function errors.raise(code, template, ...)
    box.error({code = code, reason = (template or 'replicatord'):format(...)})
end

---@param cause any what pcall returned
---@return integer? nil unless cause is a box.error
function errors.get_code(cause)
    return type(cause) == 'cdata' and cause.code or nil
end

return errors
