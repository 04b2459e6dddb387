std = "lua51"
max_line_length = 120
read_globals = {
  "redis", "cjson", "KEYS", "ARGV",
  -- Constants that are filled in from TypeScript when a script is linked.
  "ANY_WRITE", "CLAIM_KEPT_MS", "CLAIM_MS", "DIGEST_CHARS", "EVERYTHING", "INDEX_LAG_MS", "MAX_CALL_BYTES",
  "MAX_VALUES", "NO_VALUE", "PLACE_MS", "SOURCE_CHARS", "WHOLE_SOURCE",
}
