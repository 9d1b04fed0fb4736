def cc_library(**arguments):
    native.cc_library(**arguments)
