"""Lines and inline chains from each compiler and file layout, against llvm-symbolizer."""

import json
import subprocess

import pytest

# Debian's, rather than whichever is first on PATH.
RUSTC = "/usr/bin/rustc"

C_SOURCE = """
volatile long sink;
#define INLINE static inline __attribute__((always_inline))
INLINE long inner(long n) {
    if (__builtin_expect(sink == n, 0))
        sink = n * 77;
    return sink ^ n;
}
INLINE long middle(long n) {
    long sum = 0;
    for (long i = 0; i < n; i++)
        sum += inner(i) * inner(sum);
    return sum;
}
__attribute__((noinline)) long first(long n) { return middle(n) + middle(sink); }
long second(long n);
void _start(void) {
    for (;;)
        sink = first(sink) + second(middle(3));
}
"""
SECOND_SOURCE = """
extern volatile long sink;
static inline __attribute__((always_inline)) long step(long n) {
    return sink > n ? sink * n : sink / n;
}
__attribute__((noinline)) long third(long n) { return step(n) - step(n + 9); }
long second(long n) {
    while (sink < n)
        n -= step(n) + third(n);
    return n;
}
"""
RUST_SOURCE = """
#![no_std]
#![no_main]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
static mut SINK: u64 = 0;
mod sched {
    pub struct Queue<T>(pub T);
    impl<T: Into<u64> + Copy> Queue<T> {
        #[inline(never)]
        pub fn tick(&self) -> u64 {
            (0..self.0.into()).map(|i| i ^ super::read()).fold(0, u64::wrapping_add)
        }
    }
}
#[inline(always)]
fn read() -> u64 { unsafe { core::ptr::read_volatile(&SINK) } }
#[no_mangle]
pub extern "C" fn _start() -> ! {
    loop {
        let sum = sched::Queue(read() as u8).tick() ^ sched::Queue(read() as u32).tick();
        unsafe { core::ptr::write_volatile(&mut SINK, sum) }
    }
}
"""
PASCAL_SOURCE = """program kernel;
var sink: Int64;
function Work(n: Int64): Int64; [public, alias: 'work_alias'];
var i: LongInt;
begin
  Work := 0;
  for i := 1 to n do
    Work := Work + i * sink;
end;
procedure Schedule;
begin
  sink := Work(sink);
  if sink > 5 then
    sink := Work(7);
end;
begin
  Schedule;
end.
"""


def run(folder, command, stdin=None):
    return subprocess.run(command.split(), cwd=folder, input=stdin, text=True, check=True,
                          stdout=subprocess.PIPE, timeout=20).stdout


def build_c(folder, compiler):
    (folder / "a.c").write_text(C_SOURCE)
    (folder / "b.c").write_text(SECOND_SOURCE)
    run(folder, f"{compiler} -O2 -c a.c b.c")
    run(folder, "ld --build-id -o kernel a.o b.o")


def functions(folder, elf="kernel"):
    """Each sized function's start, end and symbol."""
    rows = (line.split() for line in run(folder, f"nm -S --defined-only {elf}").splitlines())
    return [(int(row[0], 16), int(row[0], 16) + int(row[1], 16), row[3])
            for row in rows if len(row) == 4 and row[2] in "tTW"]


def llvm_chains(folder, wanted=lambda symbol: True):
    """For every byte of the functions, its frames: name, file and line."""
    addresses = [hex(address) for start, end, symbol in functions(folder) if wanted(symbol)
                 for address in range(start, end)]
    output = run(folder, "llvm-symbolizer --output-style=JSON --no-demangle -e kernel",
                 "\n".join(addresses) + "\n")
    return {address: [(frame["FunctionName"], frame["FileName"], frame["Line"])
                      for frame in json.loads(line)["Symbol"]]
            for address, line in zip(addresses, output.splitlines(), strict=True)}


def our_chains(qprof, addresses, *arguments):
    output = qprof.run("symbolize", "--json", "-k", "kernel", *arguments, *addresses).stdout
    return {address: [(frame["name"], frame.get("file"), frame.get("line") or 0)
                      for frame in json.loads(line)["frames"]]
            for address, line in zip(addresses, output.splitlines(), strict=True)}


def places(chain):
    return [(file.rpartition("/")[2] if line else "", line) for _, file, line in chain]


def assert_agreement(qprof, expected, depth, names=True):
    assert max(map(len, expected.values())) >= depth
    assert len({chain[0][2] for chain in expected.values()}) > 5
    for address, chain in our_chains(qprof, list(expected)).items():
        assert places(chain) == places(expected[address]), address
        if names:
            assert [frame[0] for frame in chain] == [frame[0] for frame in expected[address]]


@pytest.mark.parametrize("version", [2, 3, 4, 5])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_dwarf_versions(qprof, tmp_path, compiler, version):
    build_c(tmp_path, f"{compiler} -g -gdwarf-{version}")
    assert_agreement(qprof, llvm_chains(tmp_path), depth=3)


@pytest.mark.parametrize("sections", ["-fno-function-sections", "-ffunction-sections"])
@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_split_dwarf(qprof, tmp_path, compiler, version, sections):
    # The truth comes from the same code, unsplit.
    build_c(tmp_path, f"{compiler} -g -gdwarf-{version} {sections}")
    expected = llvm_chains(tmp_path)
    build_c(tmp_path, f"{compiler} -g -gdwarf-{version} {sections} -gsplit-dwarf")
    assert_agreement(qprof, expected, depth=3)


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_compressed_and_linked_debug_files(qprof, tmp_path, compiler, method):
    build_c(tmp_path, f"{compiler} -g")
    expected = llvm_chains(tmp_path)
    run(tmp_path, f"objcopy --compress-debug-sections={method} kernel")
    assert_agreement(qprof, expected, depth=3)
    run(tmp_path, "objcopy --only-keep-debug kernel kernel.debug")
    run(tmp_path, "objcopy --strip-all --add-gnu-debuglink=kernel.debug kernel")
    assert_agreement(qprof, expected, depth=3)


@pytest.mark.parametrize("flags", ["", "-Csymbol-mangling-version=v0"])
def test_rustc(qprof, tmp_path, flags):
    (tmp_path / "kernel.rs").write_text(RUST_SOURCE)
    run(tmp_path, f"{RUSTC} -g -O -Cpanic=abort -Clink-arg=-nostartfiles "
                  f"{flags} kernel.rs")
    expected = llvm_chains(tmp_path, lambda symbol: "tick" in symbol or symbol == "_start")
    assert_agreement(qprof, expected, depth=3, names=False)
    names = {frame[0] for chain in our_chains(qprof, list(expected)).values() for frame in chain}
    assert "kernel::read" in names
    assert not any(name.startswith(("_R", "_Z")) or "$" in name for name in names)
    assert any("kernel::sched::Queue<" in name and name.endswith("::tick") for name in names)


@pytest.mark.parametrize("version", [2, 3])
def test_free_pascal(qprof, tmp_path, version):
    (tmp_path / "kernel.pas").write_text(PASCAL_SOURCE)
    run(tmp_path, f"fpc -v0 -gw{version} -O1 kernel.pas")
    expected = llvm_chains(tmp_path, lambda symbol: symbol.startswith("P$KERNEL"))
    assert_agreement(qprof, expected, depth=1, names=False)
    # The alias is global, but has no size.
    assert "work_alias" in run(tmp_path, "nm kernel")
    names = {chain[-1][0] for chain in our_chains(qprof, list(expected)).values()}
    assert names == ({"WORK", "SCHEDULE"} if version == 2 else {"Work", "Schedule"})


def test_lost_dwo_files_leave_the_lines(qprof, tmp_path):
    build_c(tmp_path, "clang -g -gsplit-dwarf")
    expected = llvm_chains(tmp_path)
    run(tmp_path, "rm a.dwo b.dwo")
    for address, chain in our_chains(qprof, list(expected)).items():
        assert places(chain) == places(expected[address])[:1]


@pytest.mark.parametrize("compiler", ["gcc -gdwarf-4", "clang -gdwarf-5"])
def test_split_units_that_cannot_be_found_are_warned_of(qprof, tmp_path, compiler):
    build_c(tmp_path, f"{compiler} -g -gsplit-dwarf")
    command = ("symbolize", "-k", "kernel", hex(functions(tmp_path)[0][0]))
    assert qprof.run(*command).stderr == ""
    run(tmp_path, "llvm-dwp -o kernel.dwp a.dwo b.dwo")
    run(tmp_path, "rm b.dwo")
    warning = qprof.run(*command).stderr
    assert "b.dwo is missing" in warning and ".dwp package is not read" in warning


CPP_SOURCE = """
volatile long sink;
struct Spinlock; struct RecursiveSpinlock;
namespace Kernel {
template <class T> struct Locker {
    Locker(long n);
    [[gnu::noipa]] static long lock(T *, long n) { return sink * n; }
};
template <class T> [[gnu::noipa]] Locker<T>::Locker(long n) { sink = lock(nullptr, n); }
template struct Locker<Spinlock>;
template struct Locker<RecursiveSpinlock>;
[[gnu::cold, gnu::noipa]] void complain(long n) { sink = n; }
[[gnu::noinline]] static long scale(long n, long by) { return sink / by + n; }
long work(long n) {
    if (n == 5) { complain(n); complain(sink); }
    return scale(n, 7) + scale(sink, 7);
}
}
extern "C" void _start() { for (;;) Kernel::work(sink); }
"""


def test_gccs_clones_and_aliases_get_their_functions_name(qprof, tmp_path):
    (tmp_path / "k.cc").write_text(CPP_SOURCE)
    run(tmp_path, "g++ -O3 -fno-exceptions -nostdlib -static -o kernel k.cc")
    symbols = {symbol: hex(start) for start, _, symbol in functions(tmp_path)}
    chains = our_chains(qprof, list(symbols.values()))

    def names(part):
        return {chains[at][-1][0] for symbol, at in symbols.items() if part in symbol}

    assert names("workEl.cold") == {"Kernel::work(long)"}
    assert names(".constprop") == {"Kernel::scale(long, long)"}
    assert names("C1E") == names("C2E") == {"Kernel::Locker<Spinlock>::Locker(long)",
                                            "Kernel::Locker<RecursiveSpinlock>::Locker(long)"}
