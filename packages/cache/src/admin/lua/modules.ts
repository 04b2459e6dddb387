// Made from the .lua files beside it by `npm run lua`. Do not edit.
export const modules: Readonly<Record<string, string>> = {
  "forget": "local Filter = require(\"filter\")\nlocal Marks = require(\"marks\")\nlocal key = Filter.key(ARGV[1])\nreturn redis.call(\"DEL\", key, key .. \":live\", key .. \":next\", Marks.key(ARGV[1]))",
  "read-note": "return redis.call(\"GET\", KEYS[1]) or \"\"",
  "survey": "local Head = require(\"head\")\nlocal values = redis.call(\"MGET\", KEYS[1], KEYS[2])\nlocal head, factsText = Head.parse(values[1]), values[2] or \"\"\nif not head then\nreturn { values[1] and \"other version\" or \"unused\" }\nend\nif string.sub(factsText, 1, #head.epoch) ~= head.epoch then\nreturn { \"unused\" }\nend\nreturn { \"used\", head.epoch, string.sub(factsText, #head.epoch + 1) }",
  "time": "return redis.call(\"TIME\")[1]",
  "walk": "local KEYS_A_STEP = 500\nlocal NOTE_SECONDS = 86400\nlocal from = ARGV[1] ~= \"\" and ARGV[1] or redis.call(\"GET\", KEYS[1]) or \"0\"\nlocal page = redis.call(\"SCAN\", from, \"MATCH\", ARGV[2], \"COUNT\", KEYS_A_STEP)\nif ARGV[3] ~= \"\" then\nredis.call(\"SET\", KEYS[1], page[1], \"EX\", NOTE_SECONDS)\nend\nreturn { from, page[1], page[2] }",
  "write-note": "local NOTE_MS = 60000\nredis.call(\"SET\", KEYS[1], ARGV[1], \"PX\", NOTE_MS)\nreturn 1",
};
