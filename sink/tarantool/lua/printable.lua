-- Makes users' text safe to print.
local utf8 = require('utf8')

local printable = {}

-- The Unicode categories Cc, Zl and Zp, and the property Bidi_Control, as in package printable.
local CONTROL_PATTERNS = {
    '[%z\1-\31\127]', '\xc2[\x80-\x9f]', '\xd8\x9c', '\xe2\x80[\x8e\x8f\xa8-\xae]', '\xe2\x81[\xa6-\xa9]',
}

---@param text string?
---@return string? text with escapes for control characters, and for all bytes above 127 if it is not UTF-8
function printable.escape_text(text)
    if not text then
        return nil
    end
    if not utf8.len(text) then
        text = text:gsub('[\x80-\xff]', function(byte) return ('\\x%02x'):format(byte:byte()) end)
    end
    for _, pattern in ipairs(CONTROL_PATTERNS) do
        text = text:gsub(pattern, function(character) return ('\\u%04x'):format(select(2, utf8.next(character))) end)
    end
    return text
end

return printable
