/* krm-cc: `krm cc` with the compiler linked in and no runtime, which builds our own device code. */
#include "tools/cc/cc.h"

int main(int argc, char **argv)
{
    return run_cc(&(compiler_calls){krm_compile, krm_compile_file, krm_compilation_free}, argc,
                  argv);
}
