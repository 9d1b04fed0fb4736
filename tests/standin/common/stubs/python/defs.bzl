def py_binary(**_):
    pass

def py_test(**_):
    pass
