"""Make worktrees ready for agents and checks: their files, their dependencies and their sandbox."""
