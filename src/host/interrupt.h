// Turns Ctrl-C and its kin into a request to finish. A second one ends the program at once.
#pragma once

#include <stdbool.h>

void interrupt_catch(void);
bool interrupt_requested(void);

// For a wait that follows the first request: lets the next one be counted too, in place of ending
// the program. Returns interrupt_count() as it was.
unsigned interrupt_allow_another(void);
unsigned interrupt_count(void);
