#include <string>

#include "tensorflow/core/framework/answer.h"

// Lets a test ask the installed TensorFlow what it was built from.
extern "C" int tree_answer() { return TreeAnswer(); }
extern "C" int tree_abi() { return _GLIBCXX_USE_CXX11_ABI; }
