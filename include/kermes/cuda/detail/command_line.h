/* Stands for the defines of `krm cc`'s command line in host code. They follow the prelude, in which
 * one such as -Dwidth=640 would replace the name of a parameter. */
