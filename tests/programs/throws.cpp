// Leaves functions by C++ exceptions and by longjmp, a known number of times.
#include <csetjmp>

namespace
{
constexpr int rounds = 200;
std::jmp_buf target;
volatile int sink;
} // namespace

extern "C" {
[[gnu::noipa]] void clean_up()
{
    sink = 1;
}
[[gnu::noipa]] void after_catch()
{
    sink = 2;
}
[[gnu::noipa]] void after_jump()
{
    sink = 3;
}

struct Guard {
    ~Guard()
    {
        clean_up();
    }
};

[[gnu::noipa]] void throw_inner()
{
    throw 1;
}

[[gnu::noipa]] void throw_outer()
{
    const Guard guard;
    throw_inner();
}

[[gnu::noipa]] void catcher()
{
    try {
        throw_outer();
    } catch (int) {
        after_catch();
    }
}

[[gnu::noipa]] void jump_inner()
{
    std::longjmp(target, 1);
}

[[gnu::noipa]] void jumper()
{
    if (setjmp(target) == 0)
        jump_inner();
    after_jump();
}
}

int main()
{
    for (int round = 0; round < rounds; round++) {
        catcher();
        jumper();
    }
}
