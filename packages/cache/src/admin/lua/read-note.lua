-- Only reads, as a hit does. A Redis that lets a replica run such scripts would give an old answer here.
return redis.call("GET", KEYS[1]) or ""
