#include "functions.h"

PyMethodDef forest_fit_functions[] = {{NULL, NULL, 0, NULL}};
