"""Names that compilers mangled, from a running guest to the table and the folded export."""

import subprocess

from harness import bare, sampling
from harness.files import built

CPP_SOURCE = """
#define SPIN for (volatile long i = 0; i < n; i = i + 1) {}
struct Spinlock; struct RecursiveSpinlock;
namespace Kernel {
template <class T> struct Locker { [[gnu::noipa]] static void lock(T *, long n) { SPIN } };
template <class T> struct Vector {
    template <class U> [[gnu::noipa]] static Vector<U> *find(U n) { SPIN return nullptr; }
};
namespace { [[gnu::noipa]] void hidden(long n) { SPIN } }
}
extern "C" void legacy_work(long), v0_work(long);
extern "C" void __wrap_recursion_run() {
    for (const long n = 100000;;) {
        Kernel::Locker<Spinlock>::lock(nullptr, n);
        Kernel::Locker<RecursiveSpinlock>::lock(nullptr, n);
        Kernel::Vector<char>::find(n);
        Kernel::hidden(n);
        legacy_work(n);
        v0_work(n);
    }
}
"""
RUST_SOURCE = """
#![no_std]
pub struct Queue<T>(T);
pub trait Tick { fn tick(&mut self, n: u64); }
impl<T: Copy> Tick for Queue<T> {
    #[inline(never)]
    fn tick(&mut self, n: u64) {
        for _ in 0..n { unsafe { core::ptr::write_volatile(&mut self.0, self.0) } }
    }
}
#[no_mangle]
pub extern "C" fn SCHEME_work(n: u64) { Queue([0u8; 4]).tick(n) }
"""
RUSTC = "/usr/bin/rustc -O -Cpanic=abort -Cno-redzone --crate-type=lib --emit=obj"
ROWS = {
    "Kernel::Locker<Spinlock>::lock", "Kernel::Locker<RecursiveSpinlock>::lock",
    "Kernel::Vector::find", "Kernel::hidden", "legacy::Queue::tick", "v0::Queue::tick",
}


def compiled(name, command, source):
    def build(output):
        subprocess.run([*command.split(), "-", "-o", output], input=source, text=True, check=True)

    return str(built(f"short-names-{name}.o", [command, source], build))


def mixed_guest():
    objects = [
        compiled(scheme, f"{RUSTC} --crate-name={scheme} {flag}",
                 RUST_SOURCE.replace("SCHEME", scheme))
        for scheme, flag in {"legacy": "", "v0": "-Csymbol-mangling-version=v0"}.items()
    ]
    objects.append(compiled("cpp", "g++ -O2 -fPIE -mno-red-zone -c -x c++", CPP_SOURCE))
    return bare.guest("recursion", flags=(*objects, "-Wl,--wrap=recursion_run"))


def test_cpp_and_rust_names_are_short_in_tables_and_whole_when_folded(boot, qprof):
    machine = boot(mixed_guest(), "11.1", extra=sampling.qemu_flags(qprof, "plugin"))
    sampling.record_samples(qprof, machine, "plugin", 600)

    table = qprof.run("report").stdout.split("\n\n")[1]
    assert ROWS <= {word for line in table.splitlines() for word in line.split()}
    leaves = {stack[-1] for stack in qprof.folded()}
    assert "Kernel::Vector<long>* Kernel::Vector<char>::find<long>(long)" in leaves
    assert any(name.startswith("<v0::Queue<[u8, 4") and name.endswith("::tick") for name in leaves)
