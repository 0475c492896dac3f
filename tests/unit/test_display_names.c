#include <string.h>

#include "profile/short_name.h"
#include "profile_fixture.h"
#include "view/display_names.h"

static const char *const shortenings[][2] = {
    {"do_page_fault", "do_page_fault"},
    {"SYSTEM_$$_MOVE$formal$INT64", "SYSTEM_$$_MOVE$formal$INT64"},
    {"[firmware]", "[firmware]"},
    {"Kernel::Region::map(Kernel::PageDirectory&) const", "Kernel::Region::map"},
    {"unsigned long AK::Vector<int, 0ul>::find<int (*)(char)>(int&&) &&", "AK::Vector::find"},
    {"AK::ErrorOr<void, AK::Error> Kernel::copy<int>(int*)", "Kernel::copy"},
    {"decltype (({parm#1}.f)()) call<A>(A)", "call"},
    {"void pick<((1)>(2))>()", "pick"},
    {"(anonymous namespace)::Timer::~Timer()", "Timer::~Timer"},
    {"void (anonymous namespace)::run<int>()", "run"},
    {"name[abi:cxx11](int) [clone .cold]", "name"},
    {"Log::operator<<(int)", "Log::operator<<"},
    {"Ptr<A>::operator->() const", "Ptr::operator->"},
    {"bool operator< <A>(A, A)", "operator<"},
    {"bool operator==<A>(A, A)", "operator=="},
    {"operator new[](unsigned long)", "operator new[]"},
    {"Ptr<A>::operator unsigned long() const", "Ptr::operator unsigned long"},
    {"Heap::grow(int)::{lambda(auto:1&)#2}::operator()(int) const",
     "Heap::grow::{lambda#2}::operator()"},
    {"auto f(int)::{lambda(auto:1)#1}::operator()<int>(int) const", "f::{lambda#1}::operator()"},
    {"non-virtual thunk to Disk::read(int)", "non-virtual thunk to Disk::read"},
    {"<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop", "alloc::vec::Vec::drop"},
    {"<[u8; 4] as core::fmt::Debug>::fmt", "[u8; 4]::fmt"},
    {"core::ptr::drop_in_place::<fn(u8) -> Option<u8>>", "core::ptr::drop_in_place"},
    {"core::slice::<impl [T]>::iter", "core::slice::iter"},
    {"kernel[3f2a9c]::main::{closure#0}", "kernel::main::{closure#0}"},
    {"kernel::main::{{closure}}::h0123456789abcdef", "kernel::main::{{closure}}"},
    {"mm.Pool!(ulong, 4).Pool.take!(int).take(uint)", "mm.Pool.Pool.take.take"},
    {"Ptr::operator!() const", "Ptr::operator!"},
    {"never<closed(", "never<closed("},
};

static void shortens_each_kind_of_name(void **state)
{
    for (size_t i = 0; i < G_N_ELEMENTS(shortenings); i++) {
        g_autofree char *shortened = short_name(shortenings[i][0], (NameDetail){0});
        assert_string_equal(shortened, shortenings[i][1]);
    }
}

static void a_name_cut_anywhere_stays_a_name(void **state)
{
    for (size_t i = 0; i < G_N_ELEMENTS(shortenings); i++) {
        const char *name = shortenings[i][0];
        for (size_t length = 1; length <= strlen(name); length++) {
            g_autofree char *head = g_strndup(name, length);
            g_autofree char *short_head = short_name(head, (NameDetail){0});
            g_autofree char *short_tail = short_name(name + length - 1, (NameDetail){true, 1});
            assert_in_range(strlen(short_head), 1, length);
            assert_in_range(strlen(short_tail), 1, strlen(name));
        }
    }
}

// Each case is a function, and the label that it should get among the others.
static void assert_labels(const char *const (*cases)[2], size_t count, bool full_names)
{
    g_autofree FixtureSample *samples = g_new(FixtureSample, count);
    for (size_t i = 0; i < count; i++)
        samples[i] = (FixtureSample){cases[i][0], 1};
    g_autofree Fixture *fixture = fixture_new(samples, count);
    Filter filter = {0};
    g_autoptr(Selection) selection = selection_new(&fixture->profile, &filter);
    g_autoptr(DisplayNames) labels = display_names_new(selection, full_names);
    for (size_t i = 0; i < count; i++)
        assert_string_equal(display_names_get(labels, i), cases[i][1]);
}

static void adds_back_only_what_differs(void **state)
{
    static const char *const cases[][2] = {
        {"Locker<Spinlock>::lock(int)", "Locker<Spinlock>::lock"},
        {"Locker<Recursive<A> >::lock(int)", "Locker<Recursive>::lock"},
        {"Locker<Spinlock>::unlock(int)", "Locker::unlock"},
        {"put(int)", "put(int)"},
        {"put(char) const", "put(char) const"},
        {"<Disk as Read>::flush", "<Disk as Read>::flush"},
        {"<Disk as Write>::flush", "<Disk as Write>::flush"},
        {"init@drivers/a.c", "init (a.c)"},
        {"init@drivers/b.c", "init (b.c)"},
        {"probe@pci/main.c", "probe (0xa000)"},
        {"probe@usb/main.c", "probe (0xb000)"},
    };
    assert_labels(cases, G_N_ELEMENTS(cases), false);
}

#define WIDE \
    "a_scope_whose_name_goes_on_and_on::and_another_one_just_as_long_as_that::and_a_third::"

static void quotes_the_difference_between_long_names(void **state)
{
    static const char *const cases[][2] = {
        {"Wrapper<" WIDE "read(int)::{lambda()#1}>::call()", "Wrapper::call [read]"},
        {"Wrapper<" WIDE "write(int)::{lambda()#1}>::call()", "Wrapper::call [#1]"},
        {"Wrapper<" WIDE "write(int)::{lambda()#2}>::call()", "Wrapper::call [#2]"},
        {"find(" WIDE WIDE "Key)", "find [Key)]"},
        {"find(" WIDE WIDE "Key, int)@a.c", "find [Key, int] (a.c)"},
        {"find(" WIDE WIDE "Key, int)@b.c", "find [Key, int] (b.c)"},
    };
    assert_labels(cases, G_N_ELEMENTS(cases), false);
}

static void full_names_stay_full_and_distinct(void **state)
{
    static const char *const cases[][2] = {
        {"void A<int>::f<int>(int)", "void A<int>::f<int>(int)"},
        {"g(int)@a.c", "g(int) (a.c)"},
        {"g(int)@b.c", "g(int) (b.c)"},
    };
    assert_labels(cases, G_N_ELEMENTS(cases), true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shortens_each_kind_of_name),
        cmocka_unit_test(a_name_cut_anywhere_stays_a_name),
        cmocka_unit_test(adds_back_only_what_differs),
        cmocka_unit_test(quotes_the_difference_between_long_names),
        cmocka_unit_test(full_names_stay_full_and_distinct),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
