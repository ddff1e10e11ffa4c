"""`pathrec shell`: questions about one data set, with its caches kept warm."""
