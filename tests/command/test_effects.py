"""The proof of effects, case by case, as the loader reports it through `krm inspect`."""

import json
import re
import subprocess

import pytest

C_PRELUDE = """#include <kermes/device.h>
#define T krm_thread_index(0)
#define CALLED [[gnu::noinline]] static
#define RESOURCE(p) __builtin_amdgcn_make_buffer_rsrc(p, 0, 4096, 0)
typedef int *ptr;
struct many { int *in; int count; int *out[2]; long stride; };
struct __attribute__((packed)) odd { char flag; int *data; };
struct lists { int *data[2]; long start[2]; };
struct wide { _Alignas(32) int *data; };
int counter, *moving = &counter, *const fixed = &counter;
const int exported[4] = {1, 5, 2, 9};
static const int hidden[4] = {4, 1, 8, 3};
extern int renamed __attribute__((alias("counter")));
[[gnu::weak]] void replaceable(int *p) {}
CALLED int lying(const int *restrict p) { return *(int *)p = 1; }
[[noreturn]] CALLED void serve(int *p) { for (;;) __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }
CALLED int poll(int *p) { return __atomic_fetch_add(p, 0, __ATOMIC_RELAXED); }
"""

# Each is the body of a kernel with these parameters, unless it starts with its own. An effect is r,
# w or rw, and then an offset or a variable. "?" gives why it is unknown, and "!" why observable.
PARAMETERS = "(int *a, int *b, int n)"
C_CASES = [
    ("", ""),
    ("b[T] = a[T];", "r0 w8"),
    ("if (a == b) a[T]++;", "rw0"),
    ("b[a[T]] = n;", "r0 w8"),
    ("*(n ? a : b) = 1;", "w0 w8"),
    ("int *p = n ? a : 0; if (p) *b = p[T];", "r0 w8"),
    ("for (int *p = a + T; p < b; p += n) *p += 1;", "rw0"),
    ("for (int *p = a + b[T], *end = a + b[T + 1]; p != end; p++) *p += 1;", "rw0 r8"),
    ("for (int *p = a + T, *end = a + n; p < end; p++) *p += 1;", "rw0"),
    ("*(long *)a = b - a;", "w0"),
    ("int *p = a + T; while (*p) p++; a[p - a + 1] = 1;", "rw0"),
    ("a[(uintptr_t)b & 15] = 1;", "w0"),
    ("*(int *)((uintptr_t)a & ~15ul) = 1;", "w0"),
    ("(const int *restrict a) *(int *)a = 1;", "w0"),
    ("*b = lying(a);", "w0 w8"),
    ("(struct many s) s.out[T & 1][s.stride] = s.in[s.count];", "r0 w16 w24"),
    ("(struct many s) s.in += T; s.out[T & 1] = s.in; *s.out[0] = 1;", "w0 w16"),
    ("(struct lists s) s.data[T][s.start[T]] = 1;", "w0 w8 w16 w24"),
    ("(char c, struct odd s) *s.data = c;", "w2"),
    ("(int n, struct wide s) *s.data = n;", "w32"),
    ("counter += *a;", "r0 rw:counter"),
    ("renamed = 1;", "w:counter"),
    ("*fixed = 1;", "w:counter"),
    ("*a = exported[n] + hidden[n];", "w0 r:exported"),
    ("KRM_SHARED int tile[64]; tile[T] = *a; krm_barrier(); b[tile[n]] = 1;", "r0 w8"),
    ("KRM_DYNAMIC_SHARED ptr x[], y[]; x[0] = a; y[T] = b; krm_barrier(); *x[0] = 1;", "w0 w8"),
    (
        "int *p = __builtin_alloca(8 * __builtin_amdgcn_readfirstlane(n)); p[T] = 1; *a = p[n];",
        "w0",
    ),
    ("__builtin_amdgcn_raw_buffer_store_b32(1, RESOURCE(b), T, 0, 0);", "w8"),
    ("__builtin_amdgcn_s_sleep(1); __builtin_amdgcn_sched_barrier(0); *a = 1;", "w0"),
    ("if (n) __builtin_trap(); *a = krm_grid_size(0) * krm_block_size(0);", "w0"),
    ("**(int **)a = 1;", "?loaded-pointer"),
    ("*moving = 1;", "?loaded-pointer"),
    ("(long address) *(int *)address = 1;", "?integer-pointer"),
    ("(long address) *((char *)0 + address) = 1;", "?integer-pointer"),
    ("(long address) char *volatile none = 0; none[address] = 1;", "?integer-pointer"),
    ("KRM_SHARED volatile ptr left_behind; *left_behind = 1;", "?integer-pointer"),
    ("*(int *)0x7f0000000000 = 1;", "?integer-pointer"),
    ("*(int *)((uintptr_t)a + n) = 1;", "?integer-pointer"),
    ("(char *a, long address) a[address - (long)a] = 1;", "?pointer-difference"),
    ("a[(b - a) / 2] = 1;", "?pointer-difference"),
    ("__builtin_amdgcn_raw_buffer_store_b32(1, RESOURCE(a), b - a, 0, 0);", "?pointer-difference"),
    (
        "(struct lists s) long v [[gnu::vector_size(16)]]; __builtin_memcpy(&v, s.data, 16);"
        "((char *)s.data[0])[v[1] - v[0]] = 1;",
        "?pointer-difference",
    ),
    (
        "KRM_SHARED long d; __atomic_fetch_add(&d, b - a, 0); krm_barrier(); a[d] = 1;",
        "?pointer-difference",
    ),
    ("((long *)a)[T] = b - a; krm_barrier(); a[*(long *)a] = 1;", "?pointer-difference"),
    ("(void (*f)(void)) f();", "?indirect-call"),
    ("replaceable(a);", "?external-call"),
    ('__asm__ volatile("s_waitcnt lgkmcnt(0) ; wait\\n\\ts_barrier" ::: "memory"); *a = 1;', "w0"),
    ('__asm__("v_mov_b32 %0, %1" : "=v"(*a) : "v"(n));', "w0"),
    ('__asm__ volatile("v_mov_b32 v9, %0" :: "v"(n) : "v9");', ""),
    ('__asm__ volatile("v_mov_b32 v9, %0" :: "v"(n));', "?assembly"),
    ('__asm__ volatile("v_lshlrev_b64 v[8:9], 1, 1" ::: "v8");', "?assembly"),
    ('__asm__ volatile("v_mov_b32 %0, 0" :: "v"(n));', "?assembly"),
    ('__asm__ volatile("s_mov_b32 exec_lo, -1");', "?assembly"),
    ('__asm__ volatile(".long 0xBF800000");', "?assembly"),
    (
        '__asm__ volatile("s_nop 0\\n global_store_dword %0, %1, off" :: "v"(a), "v"(n));',
        "?assembly",
    ),
    ('__asm__ volatile("v_%=: global_store_dword %0, %1, off" :: "v"(a), "v"(n));', "?assembly"),
    ('__asm__ volatile("" : "+v"(a), "+v"(b)); *b = *a;', "r0 w8"),
    ("*(volatile int *)a = 1;", "w0 !volatile"),
    ("**(volatile int **)a = 1;", "?loaded-pointer !volatile"),
    ("volatile int own = n; KRM_SHARED volatile int x; x = own; *a = x;", "w0"),
    ('__builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent"); *a = 1;', "w0 !fence"),
    ('__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); *a = 1;', "w0 !fence"),
    ("__atomic_fetch_add(a, 1, __ATOMIC_RELEASE);", "rw0 !ordered-atomic"),
    ("__scoped_atomic_fetch_add(a, 1, __ATOMIC_SEQ_CST, __MEMORY_SCOPE_WRKGRP);", "rw0"),
    ("KRM_SHARED int x; *a = __atomic_fetch_add(&x, 1, __ATOMIC_SEQ_CST);", "w0"),
    ("for (int i = 0; i < n; i++) __atomic_fetch_add(a + i, 1, __ATOMIC_RELAXED);", "rw0"),
    ("int i = __atomic_fetch_add(a, 1, __ATOMIC_RELAXED); if (i < n) b[i] = 1;", "rw0 w8"),
    ("while (!__atomic_load_n(a, __ATOMIC_RELAXED)) {}", "r0 !flag"),
    ("__scoped_atomic_store_n(a, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);", "w0 !flag"),
    ("*b = __builtin_amdgcn_raw_buffer_load_b32(RESOURCE(a), 0, 0, 17);", "r0 w8 !flag"),
    ("while (__atomic_fetch_add(a, n, __ATOMIC_RELAXED) != 1) {}", "rw0 !polling"),
    ("while (!poll(a)) {}", "rw0 !polling"),
    ("do { if (!T) *b = poll(a); krm_barrier(); } while (*b != 1);", "rw0 rw8 !polling"),
    ("serve(a);", "!fence"),
    ("int x; do x = 0; while (!__atomic_compare_exchange_n(a, &x, 1, 0, 0, 0));", "rw0 !polling"),
    ("*a = __builtin_readcyclecounter();", "w0 !clock"),
    ("*a = __builtin_readsteadycounter();", "w0 !clock"),
    ("__builtin_amdgcn_s_sendmsg(1, 0);", "!message"),
]

RETRY_PRELUDE = """#define SWAP(new) __atomic_compare_exchange_n(a, &old, new, 0, 0, 0)
static int swap(int *a, int old, int new) { SWAP(new); return old; }
static int times(int *a, int n) { int old = *a; while (!SWAP(old * n)) {} return old; }
"""
RETRY_CASES = [
    ("*b = times(a, n);", "rw0 w8"),
    ("for (int i = T; i < n; i += 64) times(a + i, n);", "rw0"),
    ("int old = *a; while (old < n && !SWAP(n)) {}", "rw0"),
    ("int old = *a, had; do old = swap(a, had = old, old * n); while (had != old);", "rw0"),
    ("int old = *a; do if (old > n) break; while (!SWAP(old % 3 ? old / n : b[old]));", "rw0 r8"),
    ("while (times(a, n) < 100) {}", "rw0 !polling"),
    ("int old = *a, had; do had = old; while (!SWAP(had ? had - 1 : 0) || !had);", "rw0 !polling"),
    ("int old = *a; do old = swap(a, old, old | 1); while (old & 1);", "rw0 !polling"),
]

PRINT_CASES = [
    ('printf("%d %s %lu\\n", *a, (char *)b, (long)n);', "r0 r8 !print"),
    ("assert(*a); *b = 1;", "r0 w8"),
    ('if (n) { printf("bad %d", *a); __builtin_trap(); } *b = 1;', "r0 w8"),
    ('assert(n); printf("good");', "!print"),
    ('assert(n); if (*a) { printf("early"); __builtin_amdgcn_endpgm(); }', "r0 !print"),
    ('for (;;) printf("again");', "!print"),
    ("for (;;) assert(*(volatile int *)a);", "r0 !volatile"),
]

IR_PRELUDE = """@anonymous = private addrspace(1) global [4 x i32] zeroinitializer
@settable = protected addrspace(4) externally_initialized constant ptr @anonymous.flat
@anonymous.flat = internal alias i32, addrspacecast (ptr addrspace(1) @anonymous to ptr)
@fixed = internal addrspace(1) constant [2 x i32] [i32 1, i32 2]
@shared = internal addrspace(3) global [64 x i64] poison
define internal void @lying(ptr addrspace(1) readnone noalias %p) noinline {
  store i32 1, ptr addrspace(1) %p
  ret void
}
declare void @llvm.amdgcn.global.load.lds(ptr addrspace(1), ptr addrspace(3), i32, i32, i32) #0
declare void @llvm.amdgcn.s.sethalt(i32) #0
attributes #0 = { memory(none) }
"""
IR_PARAMETERS = "(G readonly noalias %a, G readnone %b, i32 %n)"
BOTH = "%x = insertelement <2 x G> poison, G %a, i32 0; %v = insertelement <2 x G> %x, G %b, i32 1;"
BY_HAND = (
    "%i = ptrtoint G %b to i64; %w = bitcast i64 %i to <2 x i32>;"
    "%r = shufflevector <2 x i32> %w, <2 x i32> <i32 -1, i32 0>,"
    "<4 x i32> <i32 0, i32 1, i32 2, i32 3>;"
)
RESOURCE = "%r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(G %b, i16 0, i64 64, i32 0);"
IR_CASES = [
    ("store i32 1, G %a; call void @lying(G %b)", "w0 w8"),
    ("call void @llvm.amdgcn.global.load.lds(G %b, ptr addrspace(3) null, i32 4, i32 0, i32 0)",
     "r8"),
    ("store G %a, ptr addrspace(3) @shared;"
     "call void @llvm.amdgcn.global.load.lds(G %b, ptr addrspace(3) @shared, i32 4, i32 0, i32 0);"
     "%p = load G, ptr addrspace(3) @shared; store i32 1, G %p", "?loaded-pointer"),
    ("call void @llvm.amdgcn.s.sethalt(i32 0)", "?instruction"),
    ("%t = alloca [2 x G]; call void @llvm.lifetime.start(ptr %t); store G %b, ptr %t;"
     "%p = load G, ptr %t; store i32 1, G %p", "w8"),
    ('call void asm "global_store_dword $0, $1, off", "v,v"(G %a, i32 1) #0', "?assembly"),
    ("(i8 %c, {i32, G, [2 x G]} %s) %p = extractvalue {i32, G, [2 x G]} %s, 2, 1;"
     "store i8 %c, G %p", "w32"),
    ("(<2 x G> %v, i32 %n) %p = extractelement <2 x G> %v, i32 %n; store i32 1, G %p", "w0 w8"),
    (BOTH + "%y = getelementptr i32, <2 x G> %v, i32 %n; %p = extractelement <2 x G> %y, i32 1;"
     "store i32 1, G %p", "w8"),
    (BOTH + "call void @llvm.masked.scatter(<2 x i32> splat (i32 1), <2 x G> %v,"
     "<2 x i1> splat (i1 1))", "w0 w8"),
    ("%v = call <2 x i32> @llvm.masked.load.v2i32.p1(G %a, <2 x i1> <i1 1, i1 0>,"
     "<2 x i32> poison); store <2 x i32> %v, G %b", "r0 w8"),
    (BY_HAND + "call void @llvm.amdgcn.raw.buffer.store(i32 1, <4 x i32> %r, i32 %n, i32 0, i32 0)",
     "w8"),
    (BY_HAND + "%v = call i32 @llvm.amdgcn.s.buffer.load.i32(<4 x i32> %r, i32 0, i32 0);"
     "store i32 %v, G %a", "w0 r8"),
    (RESOURCE + "%f = addrspacecast ptr addrspace(8) %r to ptr addrspace(7);"
     "%p = getelementptr i32, ptr addrspace(7) %f, i32 %n; store i32 1, ptr addrspace(7) %p", "w8"),
    (RESOURCE + "%v = call i32 @llvm.amdgcn.struct.ptr.buffer.atomic.cmpswap(i32 1, i32 2,"
     "ptr addrspace(8) %r, i32 %n, i32 0, i32 0, i32 0)", "rw8"),
    ("%k = call ptr addrspace(4) @llvm.amdgcn.kernarg.segment.ptr();"
     "%s = getelementptr i8, ptr addrspace(4) %k, i64 8; %p = load G, ptr addrspace(4) %s;"
     "store i32 1, G %p", "w8"),
    ("%k = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr();"
     "%s = getelementptr i8, ptr addrspace(4) %k, i64 80; %p = load G, ptr addrspace(4) %s;"
     "store i32 1, G %p", "?loaded-pointer"),
    ("%v = atomicrmw add G @anonymous, i32 1 monotonic; store i32 %v, G %a", "w0 rw:anonymous"),
    ("%p = load ptr, ptr addrspace(4) @settable; store i32 1, ptr %p", "?loaded-pointer"),
    ("store volatile i32 %n, G @fixed", "?constant-written"),
    ("call void @lying(i32 %n)", "?mismatched-call"),
    ("%first = load i32, G %a; br label %again;"
     "again: %old = phi i32 [%first, %0], [%found, %again];"
     "%new = mul i32 %old, 3; %pair = cmpxchg G %a, i32 %old, i32 %new monotonic monotonic;"
     "%found = extractvalue {i32, i1} %pair, 0; %done = extractvalue {i32, i1} %pair, 1;"
     "br i1 %done, label %end, label %again; end:", "rw0"),
]  # fmt: skip


def split(case, default):
    match = re.match(r"(\((?:[^()]|\([^()]*\))*\)) (.*)", case)
    return match.groups() if match else (default, case)


def c_source(cases, prelude=C_PRELUDE):
    kernels = (split(case, PARAMETERS) for case, _ in cases)
    return prelude + "".join(
        f"KRM_KERNEL(64) k{i}{parameters} {{ {body} }}\n"
        for i, (parameters, body) in enumerate(kernels)
    )


def ir_source(cases):
    kernels = (split(case, IR_PARAMETERS) for case, _ in cases)
    text = "".join(
        f"define amdgpu_kernel void @k{i}{parameters} {{;{body};ret void;}};"
        for i, (parameters, body) in enumerate(kernels)
    )
    return IR_PRELUDE + re.sub(r"\bG\b", "ptr addrspace(1)", text).replace(";", "\n")


def summary(effects):
    def access(use):
        return "r" * use["reads"] + "w" * use["writes"]

    words = [f"{access(use)}{use['offset']}" for use in effects["pointers"]]
    words += [
        f"{access(use)}:{use['name']}"
        for use in effects["globals"]
        if use["name"] not in ("krm_print_buffer", "fixed")
    ]
    words += [] if effects["known"] else ["?" + effects["why_unknown"]["reason"]]
    words += ["!" + effects["why_observable"]["reason"]] if effects["observable"] else []
    return " ".join(words)


@pytest.fixture
def cc(krm, tmp_path):
    def run(name, source, *flags, chip="gfx942"):
        (tmp_path / name).write_text(source)
        output = tmp_path / (name + ".co")
        result = krm("cc", "--no-cache", "--chip", chip, "-w", name, "-o", output, *flags, sim=None)
        assert result.returncode == 0, result.stderr
        return output

    return run


@pytest.fixture
def effects(krm):
    def run(path):
        result = krm("inspect", "--json", "--no-code", path, sim=None)
        assert result.returncode == 0, result.stderr
        (described,) = json.loads(result.stdout)["objects"]
        assert described["why_not_loadable"] is None
        return {kernel["name"]: kernel["effects"] for kernel in described["kernels"]}

    return run


@pytest.fixture
def summaries(effects):
    return lambda path: {name: summary(found) for name, found in effects(path).items()}


def check(cases, found):
    wrong = "\n".join(
        f"{case}: {found[f'k{i}']!r}, not {expected!r}"
        for i, (case, expected) in enumerate(cases)
        if found[f"k{i}"] != expected
    )
    assert not wrong, wrong


@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("chip", ["gfx1100", "gfx942"])
def test_c(cc, summaries, chip, level):
    found = summaries(cc("k.c", c_source(C_CASES), level, chip=chip))
    check(C_CASES, found)


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_printing(cc, summaries, level):
    folded = [('if (n) { printf("bad"); assert(0); } *b = 1;', "w8")]
    cases = PRINT_CASES + folded * (level != "-O0")
    source = c_source(cases, "#include <assert.h>\n#include <stdio.h>\n" + C_PRELUDE)
    check(cases, summaries(cc("k.c", source, level)))


def test_only_a_retry_after_failure_waits_for_nobody(cc, summaries):
    check(RETRY_CASES, summaries(cc("k.c", c_source(RETRY_CASES, C_PRELUDE + RETRY_PRELUDE))))


def test_cudas_atomics_that_only_accumulate_are_not_observable(cc, summaries):
    source = """#include <cuda_fp16.h>
        extern "C" __global__ void k(half2 *a, unsigned *b, half2 value) {
            atomicAdd(a, value), atomicAdd((half *)a, value.x), atomicAdd((double *)a, 1);
            atomicInc(b, 4), atomicDec_system(b, 3), atomicMax_system(b, 2);
        }"""
    assert summaries(cc("k.cu", source)) == {"k": "rw0 rw8"}


def test_ir(cc, summaries):
    """Unoptimised, since the optimiser does believe attributes."""
    check(IR_CASES, summaries(cc("k.ll", ir_source(IR_CASES), "-O0")))


def test_a_macro_can_disguise_any_instruction(cc, summaries):
    source = c_source([('__asm__ volatile("v_hidden");', "")])
    macro = '__asm__(".macro v_hidden\\ns_nop 0\\n.endm");\n'
    assert summaries(cc("k.c", macro + source)) == {"k0": "?assembly"}


@pytest.mark.parametrize("flags", [[], ["-g"]])
def test_a_finding_has_its_line_in_the_kernel(cc, effects, tmp_path, flags):
    (tmp_path / "deref.h").write_text("static inline int deref(int **p) { return **p; }\n")
    source = """#include <kermes/device.h>
        #include "deref.h"
        KRM_KERNEL(64) k(int **p, volatile int *q) {
            int value = deref(p);
            *q = value;
        }"""
    found = effects(cc("café one.c", source, *flags))["k"]
    assert (found["why_unknown"]["file"], found["why_unknown"]["line"]) == ("café one.c", 4)
    assert found["why_observable"]["line"] == 5


def test_our_own_kernels_are_known(build, krm):
    """Three fetch their arguments through a pointer, as they need them. Ops give spans anyway."""
    bundles = sorted(build.glob("kernels/*.bundle"))
    bundles = [each for each in bundles if not re.match("backward|decode|rope", each.name)]
    assert len(bundles) >= 20
    for bundle in bundles:
        for described in json.loads(krm("inspect", "--json", "--no-code", bundle, sim=None).stdout)[
            "objects"
        ]:
            (kernel,) = described["kernels"]
            uses = summary(kernel["effects"])
            assert re.fullmatch(r"((r|w|rw)\d+ ?)+( ![\w-]+)?", uses) and "w" in uses, bundle


def test_large_kernels_are_proved(cc, summaries):
    body = "KRM_SHARED int x[4096];"
    body += "".join(
        f"x[T + {i}] = a[{i}]; krm_barrier(); b[x[T * 2 + {i}]] = n;" for i in range(500)
    )
    assert summaries(cc("k.c", c_source([(body, "")]), "-O1")) == {"k0": "r0 w8"}


def test_a_proof_that_runs_out_of_steps_spares_other_kernels(cc, summaries):
    slot = "%s{0} = getelementptr i64, ptr addrspace(5) %all, i32 {1};"
    body = "%all = alloca [64 x G], addrspace(5);" + "".join(
        slot.format(i, "%n") + f"store G %a, ptr addrspace(5) %s{i};"
        f"%p{i} = load G, ptr addrspace(5) %s{i}; store i32 1, G %p{i};"
        for i in range(1500)
    )
    source = ir_source([(body, ""), ("store i32 1, G %b", "")])
    assert summaries(cc("k.ll", source, "-O0")) == {"k0": "?too-complex !too-complex", "k1": "w8"}


def link(output, *arguments):
    subprocess.run(["ld.lld-22", *arguments, "-o", output], check=True)
    return output


def file_with(kernel, body, prelude=""):
    return (
        f"#include <kermes/device.h>\n{prelude}\nKRM_KERNEL(64) {kernel}{PARAMETERS} {{{body}}}\n"
    )


@pytest.mark.parametrize("how", ["-shared", "-r"])
def test_linking_keeps_only_what_it_cannot_have_changed(cc, summaries, tmp_path, how):
    own = "static int own; [[gnu::noinline]] static void set(int *p) { *p = 1; }"
    sources = [
        file_with("first", "*a = 1;") + file_with("chosen", "*a = 1;", "[[gnu::weak]]"),
        file_with("second", "*b = *a;") + file_with("chosen", "*b = 2;"),
        file_with("calls", "set(a);", own) + file_with("counts", "*a = own++;"),
        file_with("counts_too", "*b = own++;", own),
    ]
    objects = [cc(f"{i}.c", source, "--unlinked") for i, source in enumerate(sources)]
    assert summaries(objects[2]) == {"calls": "w0", "counts": "w0 rw:own"}
    assert summaries(link(tmp_path / "all.co", how, *objects)) == {
        **{"first": "w0", "second": "r0 w8", "chosen": "w8"},
        **dict.fromkeys(["calls", "counts", "counts_too"], "?stale-note"),
    }


def test_editing_code_makes_its_note_stale(cc, summaries, tmp_path):
    called = "[[gnu::noinline]] static void set(int *p) { *p = 0x13572468; }"
    source = file_with("calls", "set(a);", called) + file_with("alone", "*a = 0x24681357;")
    path = cc("k.c", source + file_with("other", "*b = 1;"))
    whole = path.read_bytes()
    for constant, alone in ((0x13572468, "w0"), (0x24681357, "?stale-note")):
        path.write_bytes(whole.replace(constant.to_bytes(4, "little"), b"\1\2\3\4"))
        assert summaries(path) == {"calls": "?stale-note", "alone": alone, "other": "w8"}


def test_stripping_loses_static_variables_alone(cc, summaries):
    path = cc(
        "k.c", file_with("k", "*a = own++;", "static int own;") + file_with("plain", "*b = 1;")
    )
    subprocess.run(["llvm-strip-22", path], check=True)
    assert summaries(path) == {"k": "?stale-note", "plain": "w8"}


# Version 1, as docs/effects.md gives it: [1, [["k", SEAL, [[8, 2]], [["g", 3]], nil, nil]]].
NOTE = re.compile(
    rb"Kermes\0\0\x92(?P<version>\x01)\x91\x96\xa1k\xc4\x08(?P<seal>.{8})"
    rb"\x91\x92(?P<offset>\x08)(?P<access>\x02)\x91\x92\xa1(?P<name>g)\x03\xc0\xc0",
    re.DOTALL,
)


@pytest.mark.parametrize(
    ("part", "value", "expected"),
    [
        ("offset", b"\x00", "w0 rw:g"),
        ("version", b"\x02", "?newer-note"),
        ("seal", bytes(8), "?stale-note"),
        ("offset", b"\x04", "?stale-note"),
        ("offset", b"\x10", "?stale-note"),
        ("offset", b"\x7f", "?stale-note"),
        ("offset", b"\xff", "?stale-note"),
        ("access", b"\x00", "?stale-note"),
        ("access", b"\x04", "?stale-note"),
        ("name", b"h", "?stale-note"),
    ],
)
def test_the_loader_checks_the_note(cc, summaries, part, value, expected):
    path = cc("k.c", file_with("k", "*b = g++;", "int g;"))
    whole = path.read_bytes()
    start, end = NOTE.search(whole).span(part)
    path.write_bytes(whole[:start] + value + whole[end:])
    assert summaries(path) == {"k": expected}
