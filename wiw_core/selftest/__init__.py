"""Check Setup: does this machine, with these models, give the results that it should?"""
