"""The likelihood of the tasks' inputs on a tree, for `inputs=`."""
