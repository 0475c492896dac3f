#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <glib.h>

#include "qemu/cli/command_line.h"
#include "qemu/cli/icount.h"

static char **split(const char *line)
{
    char **arguments = NULL;
    assert_true(g_shell_parse_argv(line, NULL, &arguments, NULL));
    return arguments;
}

// Frees the list.
static void expect_list(char **list, const char *expected)
{
    g_autofree char *joined = g_strjoinv("|", list);
    g_strfreev(list);
    assert_string_equal(joined, expected);
}

static void expect_sockets(const char *line, Service service, const char *expected)
{
    g_auto(GStrv) arguments = split(line);
    expect_list(command_line_sockets(arguments, service), expected);
}

static void finds_qemu_behind_a_loader_only(void **state)
{
    g_auto(GStrv) plain = split("/usr/bin/qemu-system-arm -S");
    g_auto(GStrv) loaded = split("/l/ld-linux-x86-64.so.2 --library-path /l /b/qemu-system-arm -S");
    g_auto(GStrv) wrapped = split("timeout 5 qemu-system-arm");
    g_auto(GStrv) user_mode = split("qemu-arm ./program");
    assert_ptr_equal(command_line_find_qemu(plain), plain);
    assert_ptr_equal(command_line_find_qemu(loaded), loaded + 3);
    assert_null(command_line_find_qemu(wrapped));
    assert_null(command_line_find_qemu(user_mode));
}

static void lists_the_sockets_that_listen(void **state)
{
    expect_sockets("q -qmp stdio --qmp unix:a,server,nowait -qmp unix:client", SERVICE_QMP,
                   "unix:a,server,nowait");
    expect_sockets("q -qmp unix:a,server=off -qmp", SERVICE_QMP, "");
    const char *monitors = "q -mon chardev=m,mode=control -chardev socket,id=m,path=a,server=on "
                           "-chardev socket,id=mm,path=b,server=on -mon mm";
    expect_sockets(monitors, SERVICE_QMP, "socket,id=m,path=a,server=on");
    expect_sockets(monitors, SERVICE_HMP, "socket,id=mm,path=b,server=on");
    expect_sockets("q -chardev socket,id=c,path=a,server=on -object monitor-qmp,id=m,chardev=c",
                   SERVICE_QMP, "socket,id=c,path=a,server=on");
    expect_sockets("q -chardev socket,id=g,path=a,server=on -gdb chardev:g", SERVICE_GDB,
                   "socket,id=g,path=a,server=on");
    expect_sockets("q -gdb tcp::99", SERVICE_GDB, "tcp::99");
    expect_sockets("q -S -s", SERVICE_GDB, "tcp::1234");
    expect_sockets("q -S -append -s", SERVICE_GDB, "");
}

static void tells_questions_from_guests(void **state)
{
    static const struct {
        const char *line;
        bool asks;
    } cases[] = {
        {"q --version", true},
        {"q -h", true},
        {"q -machine help", true},
        {"q -M virt -cpu ?", true},
        {"q -device e1000,help", true},
        {"q -audio model=help", true},
        {"q -M virt,dumpdtb=a.dtb", true},
        {"q -M none -qmp stdio", true},
        {"q", false},
        {"q -M none -cpu rv64", false},
        {"q -kernel k -append help", false},
        {"q -append --version -name help", false},
        {"q -drive file=help.img -nic none", false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) arguments = split(cases[i].line);
        if (command_line_only_asks(arguments) != cases[i].asks)
            fail_msg("%s", cases[i].line);
    }
}

static void names_accelerators_in_order(void **state)
{
    static const char *const cases[][2] = {
        {"q", ""},
        {"q --enable-kvm", "kvm"},
        {"q -accel kvm -accel tcg,thread=multi", "kvm|tcg"},
        {"q -accel thread=multi,accel=tcg", "tcg"},
        {"q -M q35,accel=kvm:tcg", "kvm|tcg"},
        {"/usr/libexec/qemu-kvm", "kvm|tcg"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) arguments = split(cases[i][0]);
        expect_list(command_line_accelerators(arguments), cases[i][1]);
    }
}

static void boot_files_include_multiboot_modules(void **state)
{
    g_auto(GStrv) single = split("q -bios b -kernel old -kernel k -initrd i");
    expect_list(command_line_boot_files(single), "k|i|b");
    g_auto(GStrv) modules = split("q -initrd 'a x=1,b,,c'");
    expect_list(command_line_boot_files(modules), "a x=1,b,,c|a|b,c");
}

static void reads_icount_as_qemu_does(void **state)
{
    static const struct {
        const char *command;
        Icount expected;
    } cases[] = {
        {"q", {false, 0, true}},
        {"q -icount 3", {true, 8, true}},
        {"q --icount sleep=off,shift=0", {true, 1, false}},
        {"q -icount auto", {true, 0, true}},
        {"q -icount shift=1 -icount shift=6,sleep=off", {true, 64, false}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) arguments = split(cases[i].command);
        Icount icount = icount_of(arguments);
        assert_int_equal(icount.on, cases[i].expected.on);
        assert_int_equal(icount.instruction_ns, cases[i].expected.instruction_ns);
        assert_int_equal(icount.sleeps, cases[i].expected.sleeps);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_qemu_behind_a_loader_only),
        cmocka_unit_test(lists_the_sockets_that_listen),
        cmocka_unit_test(tells_questions_from_guests),
        cmocka_unit_test(names_accelerators_in_order),
        cmocka_unit_test(reads_icount_as_qemu_does),
        cmocka_unit_test(boot_files_include_multiboot_modules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
