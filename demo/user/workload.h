/* The program that runs in ring 3. It can use no kernel function and no global variable. */
#pragma once

/* Exits with 0, or with the line of the check that failed. */
_Noreturn void workload_main(void);
