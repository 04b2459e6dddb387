-- Redis's clock, in whole seconds.
return redis.call("TIME")[1]
