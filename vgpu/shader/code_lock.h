/* Guards what the process remembers about machine code: LLVM's contexts, the tables' indices and
 * kernels' names. A thread may take it twice. A fork waits for it, so a child never finds it taken.
 */
#pragma once

void code_lock(void);
void code_unlock(void);
