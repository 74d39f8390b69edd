"""The passes, one in each file. `pipeline` lists their order."""
