"""An investigation puts one question to a repository: it joins a case, a strategy and the lab."""
