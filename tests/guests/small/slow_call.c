// One call of 100,000 takes about 5 million instructions, and the others a few dozen. The two
// flags each make it slower in one way.
#include "small.h"

enum {
    CALLS = 100000,
    PLANTED = 61234
};

FUNCTION void usual_work(void)
{
    spin(5);
}

FUNCTION void log_request(void)
{
#ifdef DEARER
    spin(120);
#else
    spin(40);
#endif
}

FUNCTION void poll_device(void)
{
    spin(41);
}

FUNCTION void rare_work(void)
{
    spin(1250000);
}

FUNCTION void handle(unsigned request)
{
    if (request == PLANTED)
        rare_work();
    else
        usual_work();
}

FUNCTION void serve_even(unsigned request)
{
    handle(request);
}

FUNCTION void serve_odd(unsigned request)
{
    handle(request);
}

FUNCTION void end(void)
{
    sink = 1;
}

void guest_main(void)
{
    for (unsigned request = 0; request < CALLS; request += 2) {
        serve_even(request);
        serve_odd(request + 1);
        log_request();
        poll_device();
#ifdef MORE_OFTEN
        poll_device();
        poll_device();
#endif
    }
    end();
    while (!stop) {
    }
}
