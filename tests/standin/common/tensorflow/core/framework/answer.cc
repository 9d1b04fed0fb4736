#include "tensorflow/core/framework/answer.h"

int TreeAnswer() { return 41; }
