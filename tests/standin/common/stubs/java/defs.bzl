def java_import(**arguments):
    native.java_import(**arguments)

def java_runtime(**arguments):
    native.java_runtime(**arguments)

def java_toolchain(**arguments):
    native.java_toolchain(**arguments)
