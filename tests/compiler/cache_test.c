/* The cache serves a result exactly when compiling again would give it. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/compiler/support.h"
#include "tests/seeded.h"

#define CHIP .chips = "gfx1100"
#define ENTRIES "cache/?/????????????????????????????????*"
#define NOBODY 65534

static bool hits(const char *source, const krm_compile_options *options)
{
    assert_ok(compile(source, options));
    return result->cached;
}

static void write_number(const char *path, uint32_t number)
{
    char text[256];
    write_file(path, numbered_source(text, number));
}

/* It misses, gives `number`, and then hits with the same. */
static void assert_renewed(const char *source, const krm_compile_options *options, uint32_t number)
{
    for (int cached = 0; cached < 2; cached++) {
        assert_int_equal(hits(source, options), cached);
        assert_true(carries_number(result, number));
    }
}

static void each_option_is_in_the_key(void **state)
{
    (void)state;
    const krm_compile_options *variants[] = {
        OPTIONS(CHIP),
        OPTIONS(.chips = "gfx1101"),
        OPTIONS(CHIP, .name = "a.c"),
        OPTIONS(CHIP, .name = "a.c", .language = KRM_LANGUAGE_IR),
        OPTIONS(CHIP, .defines = LIST("AB")),
        OPTIONS(CHIP, .defines = LIST("A", "B")),
        OPTIONS(CHIP, .include_paths = LIST("AB")),
        OPTIONS(CHIP, .flags = LIST("-O1")),
        OPTIONS(CHIP, .debug = 1),
        OPTIONS(CHIP, .output = KRM_OUTPUT_UNLINKED),
    };
    for (int cached = 0; cached < 2; cached++)
        for (size_t i = 0; i < KRM_COUNT(variants); i++)
            assert_int_equal(hits("", variants[i]), cached);
    assert_false(hits(" ", OPTIONS(CHIP)));
    assert_false(hits("", OPTIONS(CHIP, .no_cache = 1)));
    assert_true(hits("", OPTIONS(.chips = "gfx1101,gfx1100", .timeout_ms = 5000)));
}

static void a_header_counts_by_its_contents(void **state)
{
    (void)state;
    static const char source[] = "#include \"a.h\"";
    write_number("a.h", 1);
    assert_renewed(source, OPTIONS(CHIP), 1);
    write_number("a.h", 2);
    assert_renewed(source, OPTIONS(CHIP), 2);
    write_number("a.h", 2);
    assert_true(hits(source, OPTIONS(CHIP)));
    assert_string_equal(result->dependencies[0], "./a.h");
    assert_false(unlink("a.h"));
    assert_refused(compile(source, OPTIONS(CHIP)), KRM_ERR_BAD_CODE, "not found");
}

static void a_header_that_appears_is_noticed(void **state)
{
    (void)state;
    static const char source[] =
        "#if __has_include(<b.h>)\n#include <b.h>\n#else\n#include <a.h>\n#endif";
    const krm_compile_options *options =
        OPTIONS(CHIP, .include_paths = LIST("new", "empty", "old"));
    write_file("empty/other.h", "");
    write_number("old/a.h", 1);
    assert_renewed(source, options, 1);
    write_number("empty/a.h", 2);
    assert_renewed(source, options, 2);
    write_number("new/a.h", 3);
    assert_renewed(source, options, 3);
    write_number("old/b.h", 4);
    assert_renewed(source, options, 4);
}

/* Files older than the coarsest clock's step are known by their stamps, and no longer read. */
static void changes_to_settled_files_are_noticed(void **state)
{
    (void)state;
    static const char *const sources[] = {"#include <a.h>", "#include <b.h>", "#include <c.h>"};
    const krm_compile_options *options =
        OPTIONS(CHIP, .include_paths = LIST("near", "links", "far"));
    write_file("near/other.h", "");
    assert_false(mkdir("links", 0700) || symlink("../target.h", "links/c.h"));
    write_number("far/a.h", 1);
    write_number("far/b.h", 1);
    write_number("far/c.h", 1);
    assert_renewed(sources[0], options, 1);
    sleep(3);
    assert_true(hits(sources[0], options));
    assert_renewed(sources[1], options, 1);
    assert_renewed(sources[2], options, 1);

    write_number("target.h", 2);
    assert_renewed(sources[2], options, 2);
    struct stat before;
    assert_false(stat("far/a.h", &before));
    write_number("far/a.h", 3);
    assert_false(
        utimensat(AT_FDCWD, "far/a.h", (struct timespec[]){before.st_atim, before.st_mtim}, 0));
    assert_renewed(sources[0], options, 3);
    write_file("near/unrelated.h", "");
    assert_true(hits(sources[1], options));
    write_number("near/b.h", 4);
    assert_renewed(sources[1], options, 4);
}

static void a_second_name_for_a_header_is_checked(void **state)
{
    (void)state;
    static const char source[] = "#include \"a.h\"\n#include \"b.h\"";
    write_file("a.h", "");
    assert_false(link("a.h", "b.h"));
    assert_ok(compile(source, OPTIONS(CHIP)));
    assert_false(unlink("b.h"));
    write_number("b.h", 1);
    assert_renewed(source, OPTIONS(CHIP), 1);
}

static void relative_paths_follow_the_working_directory(void **state)
{
    (void)state;
    const krm_compile_options *options = OPTIONS(CHIP, .cache_directory = "../cache");
    write_number("one/a.h", 1);
    write_number("two/a.h", 2);
    assert_false(chdir("one"));
    assert_renewed("#include \"a.h\"", options, 1);
    assert_false(hits("", options));
    assert_false(hits("", OPTIONS(CHIP, .cache_directory = "../cache", .debug = 1)));
    assert_false(chdir("../two"));
    assert_renewed("#include \"a.h\"", options, 2);
    assert_true(hits("", options));
    assert_false(hits("", OPTIONS(CHIP, .cache_directory = "../cache", .debug = 1)));
}

static void embedded_files_and_the_time_are_never_stale(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a.c", "const char data[] = {\n#embed \"data\"\n};"},
        {"a.s", ".rodata\n.incbin \"data\""},
        {"a.c", "__asm__(\".rodata\\n.incbin \\\"data\\\"\");"},
        {"a.c", STORING("1; __asm__(\".incbin \\\"data\\\"\")")},
    };
    for (uint32_t i = 0; i < 2 * KRM_COUNT(cases); i++) {
        char text[32];
        snprintf(text, sizeof text, "<number %u>  ", i);
        write_file("data", text);
        assert_false(hits(cases[i / 2][1], OPTIONS(CHIP, .name = cases[i / 2][0])));
        assert_true(carries_number(result, i));
    }
    static const char *const clocks[] = {"char t[] = __TIME__;", "char t[] = __TIMESTAMP__;"};
    for (size_t i = 0; i < 2 * KRM_COUNT(clocks); i++)
        assert_false(hits(clocks[i / 2], OPTIONS(CHIP)));
}

static char *only_entry(void)
{
    glob_t found;
    assert_false(glob(ENTRIES, 0, NULL, &found));
    assert_int_equal(found.gl_pathc, 1);
    char *path = strdup(found.gl_pathv[0]);
    globfree(&found);
    return path;
}

static void damaged_entries_are_replaced(void **state)
{
    (void)state;
    char source[256];
    assert_renewed(numbered_source(source, 1), OPTIONS(CHIP), 1);
    char *entry = only_entry();
    srand48(1);
    for (uint32_t round = 0; round < 30; round++) {
        int fd = open(entry, O_RDWR);
        if (fd < 0)
            abort();
        off_t place = random_below(round % 3 ? (uint32_t)lseek(fd, 0, SEEK_END) : 64);
        unsigned char byte;
        assert_int_equal(pread(fd, &byte, 1, place), 1);
        byte ^= 1 << random_below(8);
        assert_true(round % 2 ? pwrite(fd, &byte, 1, place) == 1 : !ftruncate(fd, place));
        close(fd);
        assert_renewed(source, OPTIONS(CHIP), 1);
    }
    assert_false(unlink(entry) || mkfifo(entry, 0600));
    assert_renewed(source, OPTIONS(CHIP), 1);
    free(entry);
}

static void an_entry_under_another_name_is_ignored(void **state)
{
    (void)state;
    char source[256];
    assert_true(compiles_number(1, OPTIONS(CHIP)));
    char *first = only_entry();
    assert_false(rename(first, "aside"));
    assert_true(compiles_number(2, OPTIONS(CHIP)));
    char *second = only_entry();
    assert_false(rename("aside", second));
    assert_renewed(numbered_source(source, 2), OPTIONS(CHIP), 2);
    free(first);
    free(second);
}

static void a_cache_that_cannot_be_written_still_serves(void **state)
{
    (void)state;
    char source[256];
    assert_true(compiles_number(1, OPTIONS(CHIP)));
    // NOLINTNEXTLINE(bugprone-command-processor)
    assert_int_equal(system("chmod -R a=rX cache && chmod a+x ."), 0);
    /* Root may write anywhere. The worker has started, and keeps its rights. */
    bool root = !geteuid();
    assert_false(root && seteuid(NOBODY));
    bool served = !compile(numbered_source(source, 1), OPTIONS(CHIP)) && result->cached;
    bool compiled = compiles_number(2, OPTIONS(CHIP));
    assert_false(root && seteuid(0));
    assert_int_equal(system("chmod -R u+w cache"), 0); // NOLINT(bugprone-command-processor)
    assert_true(served && compiled);
    free(only_entry());

    write_file("file", "");
    assert_true(compiles_number(3, OPTIONS(CHIP, .cache_directory = "file/below")));
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max});
    compiled = compiles_number(4, OPTIONS(CHIP));
    setrlimit(RLIMIT_FSIZE, &before);
    assert_true(compiled);
}

static uint64_t cache_bytes(void)
{
    glob_t found;
    struct stat file;
    uint64_t total = 0;
    assert_false(glob(ENTRIES, 0, NULL, &found));
    for (size_t i = 0; i < found.gl_pathc; i++)
        total += stat(found.gl_pathv[i], &file) ? 0 : krm_align_up((uint64_t)file.st_size, 4096);
    globfree(&found);
    return total;
}

static void the_bound_holds_and_spares_what_is_used(void **state)
{
    (void)state;
    const krm_compile_options *options = OPTIONS(CHIP, .name = "a.s", .cache_bytes = KRM_KIB(256));
    assert_false(hits("", options));
    char *favourite = only_entry(), source[32];
    write_file("cache/0/notes", "not an entry");
    for (int i = 0; i < 200; i++) {
        snprintf(source, sizeof source, "; %d", i);
        assert_false(hits(source, options));
        /* As if it had been stored long ago. The hit must make it new. */
        assert_false(utimes(favourite, (struct timeval[]){{1, 0}, {1, 0}}));
        assert_true(hits("", options));
        assert_in_range(cache_bytes(), 1, KRM_KIB(256));
    }
    assert_in_range(cache_bytes(), KRM_KIB(128), KRM_KIB(256));
    assert_false(access("cache/0/notes", F_OK));
    free(favourite);
}

enum { PROCESSES = 10, SOURCES = 48 };

/* IR, since it is quick, so that more of the time is spent in the cache. */
static bool is_right(uint32_t number, const krm_compilation *wanted)
{
    char source[256];
    snprintf(source, sizeof source,
             "define amdgpu_kernel void @k(ptr %%p) {\nstore i32 %u, ptr %%p\nret void\n}", number);
    return !compile(source, OPTIONS(CHIP, .name = "a.ll", .no_cache = !wanted,
                                    .cache_bytes = KRM_KIB(192))) &&
           (!wanted ||
            (result->size == wanted->size && !memcmp(result->code, wanted->code, wanted->size)));
}

/* Half the sources are everyone's, and the rest are spread among the processes. */
static pid_t start_compiling(krm_compilation *const *wanted, uint32_t own, long seed)
{
    pid_t child = fork();
    if (child)
        return child;
    srand48(seed);
    for (int i = 0; i < 40; i++) {
        uint32_t number =
            i % 2 ? random_below(SOURCES / 2) : SOURCES / 2 + 2 * own + random_below(6);
        if (!is_right(number, wanted[number]))
            _exit(1);
        /* Some time within the next compilation or store. */
        if (seed % 2 && i == seed % 13)
            ualarm(1 + random_below(3000), 0);
    }
    if (seed % 2)
        pause();
    _exit(0);
}

static void kill_self(int number)
{
    (void)number;
    raise(SIGKILL);
}

static void ten_processes_share_it_while_some_are_killed(void **state)
{
    (void)state;
    krm_compilation *wanted[SOURCES];
    for (uint32_t i = 0; i < SOURCES; i++) {
        assert_true(is_right(i, NULL));
        wanted[i] = result;
        result = NULL;
    }
    signal(SIGALRM, kill_self);
    int served = 0;
    for (uint32_t round = 0; round < 3; round++) {
        pid_t children[PROCESSES];
        for (uint32_t i = 0; i < PROCESSES; i++)
            children[i] = start_compiling(wanted, i, round * PROCESSES + i);
        for (int i = 0, status; i < PROCESSES; i++) {
            waitpid(children[i], &status, 0);
            assert_int_equal(status, i % 2 ? SIGKILL : 0);
        }
        for (uint32_t i = 0; i < SOURCES; i++) {
            assert_true(is_right(i, wanted[i]));
            served += result->cached;
        }
    }
    signal(SIGALRM, SIG_DFL);
    assert_in_range(served, 10, 3 * SOURCES);
    for (size_t i = 0; i < SOURCES; i++)
        krm_compilation_free(wanted[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_option_is_in_the_key),
        scratch_test(a_header_counts_by_its_contents),
        scratch_test(a_header_that_appears_is_noticed),
        scratch_test(changes_to_settled_files_are_noticed),
        scratch_test(a_second_name_for_a_header_is_checked),
        scratch_test(relative_paths_follow_the_working_directory),
        scratch_test(embedded_files_and_the_time_are_never_stale),
        scratch_test(damaged_entries_are_replaced),
        scratch_test(an_entry_under_another_name_is_ignored),
        scratch_test(a_cache_that_cannot_be_written_still_serves),
        scratch_test(the_bound_holds_and_spares_what_is_used),
        scratch_test(ten_processes_share_it_while_some_are_killed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
