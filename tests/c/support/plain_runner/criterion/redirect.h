#ifndef TESTS_PLAIN_REDIRECT_H
#define TESTS_PLAIN_REDIRECT_H

#include <stdio.h>

void cr_redirect_stderr(void);
/* Reads what has been written since then. */
FILE *cr_get_redirected_stderr(void);

#endif
