"""The passes, one in each file. `driver/pipeline.py` lists their order."""
