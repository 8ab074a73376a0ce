#include "dispatch/computation.h"
