// Which name an address gets: symbols, demangling, lines and inline chains.
#include "image_fixture.h"
#include "object/demangle.h"

static Loaded *open_and_run(const char *path)
{
    fixture_open(path);
    Loaded *loaded = fixture_load(path, 0x2000200000, 0);
    fixture_add_pages(loaded);
    return loaded;
}

static CodeName name_at(const Loaded *loaded, uint64_t address)
{
    Frame frame = fixture_frame(loaded, address);
    CodeName name;
    assert_true(image_set_name(fixture_set, &frame, &name));
    return name;
}

// Every stretch of 16 bytes has one right name.
static const char labelled_source[] =
    ".macro code\n.quad 0x1122334455667788*(\\@+1), 0x99aabbccddeeff01*(\\@+1)\n.endm\n"
    ".macro func name, size\n.type \\name,@function\n.size \\name,\\size\n\\name:\n.endm\n"
    ".globl _start, text_marker, public, __public, unsized_alias\n.weak a_weak\n"
    "_start: code\n"
    "\"$d\": \"hyp_$x\": \"$x.1\": \"$xrv64i2p0\": .Llocal: code\n"
    "text_marker:\nfunc unsized_alias,0\nfunc outer,64\ncode\n"
    "inner_label: code\n"
    "func nested,16\ncode\n"
    "code\n"
    "code\n"
    "func a_local,16\nfunc a_weak,16\nfunc __public,16\nfunc public,16\ncode\n"
    "func SYSTEM_$$_MOVE,0\ncode\n"
    ".type table,@object\n.size table,16\ntable: code\n"
    "last_label: code\n";

static void test_symbol_rules(void **state)
{
    static const char *const expected[] = {
        "_start", "_start", "outer",          "outer", "nested",     "outer",
        "",       "public", "SYSTEM_$$_MOVE", "",      "last_label",
    };
    fixture_write("labels.s", labelled_source);
    fixture_build("labels", "labels.s -Wa,-L -Wl,--discard-none");
    Loaded *loaded = open_and_run("labels");
    uint64_t start = fixture_symbol("labels", "_start");
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
        assert_string_equal(fixture_function(loaded, start + i * 16), expected[i]);
        assert_string_equal(fixture_function(loaded, start + i * 16 + 15), expected[i]);
    }

    Frame after_last_call = fixture_frame(loaded, start + 32);
    after_last_call.flags = FRAME_RETURN;
    Placement placement;
    assert_true(image_set_locate(fixture_set, &after_last_call, &placement));
    assert_true(image_is_entry_function(placement.image, placement.address));
    assert_false(image_is_entry_function(placement.image, start + 32));

    uint64_t low = 0;
    uint64_t high = 0;
    assert_true(image_function_range(placement.image, start + 80, &low, &high));
    assert_int_equal(low, start + 32);
    assert_int_equal(high, start + 96);
    size_t size = 0;
    assert_memory_equal(image_code(placement.image, low, &size), fixture_byte(loaded, low), 16);
    assert_int_equal(size, (G_N_ELEMENTS(expected) - 2) * 16);
}

static void test_the_thumb_bit_is_cleared(void **state)
{
    fixture_write("thumb.c", "volatile int sink;\n"
                             "void first(void) { for (int i = 0; i < sink; i++) sink *= i + 77; }\n"
                             "void _start(void) { for (;;) sink = sink * 1234567 + 89; }\n");
    fixture_build("thumb", "thumb.c --target=thumbv7a-linux-gnueabi");
    uint64_t start = fixture_symbol("thumb", "_start") & ~UINT64_C(1);
    CodeName name = name_at(open_and_run("thumb"), start);
    assert_string_equal(name.frames[0].function, "_start");
    assert_int_equal(name.function_start, start);
}

static void test_clones_join_their_own_original(void **state)
{
    fixture_write("a.s", ".file \"a.c\"\n.globl _start\n_start: .quad 1,2,3,4\n"
                         "work.cold: .quad 5\nwork: .quad 6\n_start.part.0: .quad 7\n");
    fixture_write("b.s", ".file \"b.c\"\nwork: .quad 8\nwork.cold: .quad 9\n"
                         "gone.isra.0: .quad 10\ngone.isra.0.cold: .quad 11\n");
    fixture_build("clones", "a.s b.s");
    Loaded *loaded = open_and_run("clones");
    uint64_t start = fixture_symbol("clones", "_start");
    static const struct {
        unsigned at, origin;
        const char *name;
    } cases[] = {{32, 40, "work"}, {48, 0, "_start"}, {64, 56, "work"}, {80, 72, "gone"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        CodeName name = name_at(loaded, start + cases[i].at);
        assert_string_equal(name.frames[0].function, cases[i].name);
        assert_int_equal(name.function_start, start + cases[i].origin);
    }
}

static void test_demangling(void **state)
{
    static const char *const cases[][2] = {
        {"i", "i"},
        {"main.loop", "main.loop"},
        {"copy.constprop.0.isra.0", "copy"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"_Z99short", "_Z99short"},
        {"_ZN2mm4Zone4freeEm.localalias", "mm::Zone::free(unsigned long)"},
        {"_ZN12_GLOBAL__N_14spinEv.part.0", "(anonymous namespace)::spin()"},
        {"_ZN6kernel5sched4tick17h0123456789abcdefE.llvm.123", "kernel::sched::tick"},
        {"_ZN32_$LT$a..cold..B$u20$as$u20$C$GT$1f17h0123456789abcdefE", "<a::cold::B as C>::f"},
        {"_ZN2mm4workEv.resume", "mm::work()"},
        {"work.__part.2", "work"},
        {"work._omp_fn.0", "work"},
        {"runtime.clone", "runtime.clone"},
        {"_D6kernel5pages4Pool8allocateMFkZm.part.0", "kernel.pages.Pool.allocate(uint)"},
        {"_DYNAMIC", "_DYNAMIC"},
        {"_RNvNtCs1234_6kernel5sched4tick.llvm.123", "kernel::sched::tick"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *name = demangle_symbol(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
    }

    g_autofree char *identifier = g_strnfill(3000, 'f');
    g_autofree char *long_symbol = g_strconcat("_Z3000", identifier, "i", NULL);
    g_autofree char *long_name = demangle_symbol(long_symbol);
    assert_true(g_str_has_suffix(long_name, "f(int)"));
}

static void test_a_d_name_that_spells_gigabytes_is_kept(void **state)
{
    // Each parameter is a map from the one before it to the same.
    g_autoptr(GString) symbol = g_string_new("_D1fFHiiHQeQg");
    g_autofree char *small = g_strconcat(symbol->str, "Zv", NULL);
    g_autofree char *small_name = demangle_symbol(small);
    assert_string_equal(small_name, "f(int[int], int[int][int[int]])");
    for (int i = 0; i < 40; i++)
        g_string_append(symbol, "HQgQi");
    g_string_append(symbol, "Zv");
    g_autofree char *name = demangle_symbol(symbol->str);
    assert_string_equal(name, symbol->str);
}

// The symbol `spot` marks an instruction that is inlined twice over.
static const char inlining_source[] =
    "volatile long sink;\n"
    "#define INLINE static inline __attribute__((always_inline))\n"
    "INLINE void inner(void) { __asm__ volatile(\"nop; .globl spot; spot: nop\"); }\n"
    "INLINE void middle(void) { sink = 1;\n"
    "    inner(); sink = 2; }\n"
    "void _start(void) { sink = 3;\n"
    "    for (long i = 0; i < sink; i++) sink += i;\n"
    "    middle(); sink = 4; }\n"
    "#define TEN(x) x x x x x x x x x x\n"
    "void discarded(void) { TEN(TEN(sink++;)) }\n";

static void assert_inline_chain(const char *path)
{
    static const SourceFrame expected[] = {
        {"inner", NULL, 3}, {"middle", NULL, 5}, {"_start", NULL, 8}};
    CodeName name = name_at(open_and_run(path), fixture_symbol(path, "spot"));
    g_autofree char *source = g_canonicalize_filename("chain.c", NULL);
    assert_int_equal(name.depth, G_N_ELEMENTS(expected));
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
        assert_string_equal(name.frames[i].function, expected[i].function);
        assert_int_equal(name.frames[i].line, expected[i].line);
        assert_non_null(name.frames[i].file);
        assert_string_equal(name.frames[i].file, source);
    }
}

static void test_inline_chains_from_clang(void **state)
{
    static const char *const builds[] = {
        "chain.c -gdwarf-2",
        "chain.c -gdwarf-4",
        "chain.c -gdwarf-5 -ffunction-sections",
        "chain.c -gdwarf-5 -gdwarf64",
        "chain.c -g -m32",
        "chain.c -g -Wl,--compress-debug-sections=zlib",
        "chain.c -g -gsplit-dwarf",
    };
    fixture_write("chain.c", inlining_source);
    for (size_t i = 0; i < G_N_ELEMENTS(builds); i++) {
        fixture_build("chain", builds[i]);
        assert_inline_chain("chain");
    }
}

static void test_inline_chains_from_gcc_with_zstd(void **state)
{
    fixture_write("chain.c", inlining_source);
    fixture_run("gcc -O2 -g -nostdlib -static -o chain chain.c");
    fixture_run("objcopy --compress-debug-sections=zstd chain");
    assert_non_null(strstr(fixture_run("readelf -t chain"), "ZSTD"));
    assert_inline_chain("chain");
}

static void test_discarded_functions_name_nothing(void **state)
{
    fixture_write("chain.c", inlining_source);
    fixture_write("head.s", ".globl head\nhead: .quad 1,2\n");
    static const char *const heads[] = {"", "head.s -Wl,-u,head"};
    for (size_t i = 0; i < G_N_ELEMENTS(heads); i++) {
        g_autofree char *flags = g_strconcat(
            heads[i], " chain.c -g -ffunction-sections -Wl,--gc-sections,-Ttext=0", NULL);
        fixture_build("chain", flags);
        assert_inline_chain("chain");
        Loaded *loaded = open_and_run("chain");
        for (uint64_t at = 0; at < fixture_symbol("chain", "spot"); at += 7)
            assert_in_range(name_at(loaded, at).frames[0].line, 0, 8);
    }
}

static void test_cpp_names_keep_their_scope(void **state)
{
    fixture_write("lock.cc",
                  "namespace mm { struct Lock { volatile long held;\n"
                  "    void release() { asm volatile(\"nop; .globl spot; spot: nop\"); }\n"
                  "    void cycle(int); };\n"
                  "void Lock::cycle(int n) { while (n--) held *= n; release(); } }\n");
    fixture_build("lock", "lock.cc -g -Wl,-e,spot");
    CodeName name = name_at(open_and_run("lock"), fixture_symbol("lock", "spot"));
    assert_int_equal(name.depth, 2);
    assert_string_equal(name.frames[0].function, "mm::Lock::release()");

    fixture_build("lock", "lock.cc -g1 -Wl,-e,spot");
    assert_string_equal(fixture_function(open_and_run("lock"), fixture_symbol("lock", "spot")),
                        "mm::Lock::cycle(int)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_symbol_rules),
        FIXTURE_TEST(test_the_thumb_bit_is_cleared),
        FIXTURE_TEST(test_clones_join_their_own_original),
        cmocka_unit_test(test_demangling),
        cmocka_unit_test(test_a_d_name_that_spells_gigabytes_is_kept),
        FIXTURE_TEST(test_inline_chains_from_clang),
        FIXTURE_TEST(test_inline_chains_from_gcc_with_zstd),
        FIXTURE_TEST(test_discarded_functions_name_nothing),
        FIXTURE_TEST(test_cpp_names_keep_their_scope),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
