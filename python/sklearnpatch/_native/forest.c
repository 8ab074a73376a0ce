#include "functions.h"

PyMethodDef forest_functions[] = {{NULL, NULL, 0, NULL}};
