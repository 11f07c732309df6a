-- Tarantool is LuaJIT with a few globals of its own.
std = 'luajit'
read_globals = {
    '_TARANTOOL', 'tonumber64',
    box = {other_fields = true, fields = {
        session = {other_fields = true, fields = {storage = {read_only = false, other_fields = true}}},
    }},
    string = {fields = {'endswith', 'hex', 'split', 'startswith', 'strip'}},
    table = {fields = {'clear', 'copy', 'deepcopy', 'new'}},
}
-- What applications and the console call.
globals = {'replicatord'}
max_line_length = 120
