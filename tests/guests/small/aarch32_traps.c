// Takes the traps of aarch32_traps.S. A system call's handler takes another inside.
#include "small.h"

FUNCTION void leaf(void)
{
    spin(1000);
}

void on_undefined(void)
{
    leaf();
}

// It has no frame, so its return address is in the interrupted mode's lr.
FUNCTION void run_undefined(void)
{
    __asm__ volatile("udf #0" ::: "memory");
}

void on_svc(void)
{
    leaf();
    run_undefined();
}

FUNCTION void call_supervisor(void)
{
#ifdef USER
    __asm__ volatile("svc 0" ::: "memory");
#else
    __asm__ volatile("svc 0" ::: "memory", "lr");
#endif
}

FUNCTION void outer(void)
{
    run_undefined();
    call_supervisor();
}

void guest_main(void)
{
    while (!stop)
        outer();
}
