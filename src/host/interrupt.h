// Turns Ctrl-C and its kin into a request to finish. A second one ends the program at once.
#pragma once

#include <stdbool.h>

void interrupt_catch(void);
bool interrupt_requested(void);
