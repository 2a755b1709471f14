//! A real editor, set up as docs/guides/editors.md says.

use std::process::{Command, Stdio};

use crate::manual::Page;
use crate::support::{Outcome, Project, programs};

const SESSION: &str = r#"
local function run()
  local function ask(method, line, character)
    local place = { textDocument = { uri = vim.uri_from_bufnr(0) }, position = { line = line, character = character } }
    local _, answer = next(vim.lsp.buf_request_sync(0, "textDocument/" .. method, place, 60000))
    return answer.result
  end
  vim.cmd("edit stack.hcl")
  vim.api.nvim_buf_set_lines(0, 2, 2, false, { '    emial = "ops@example.com"' })
  assert(vim.wait(60000, function()
    local found = vim.diagnostic.get(0)[1]
    return found and found.lnum == 2
  end), "no diagnostic")
  io.write("diagnostic: ", vim.diagnostic.get(0)[1].message, "\n")
  io.write("completion: ", ask("completion", 2, 6)[1].label, "\n")
  io.write("hover: ", ask("hover", 1, 16).contents.value, "\n")
end
local succeeded, problem = pcall(run)
io.stderr:write(problem or "")
vim.cmd(succeeded and "qall!" or "cquit!")
"#;

/// The set-up for older versions is tried on the machine's own Neovim, if it has one.
#[test]
fn neovim_shows_a_diagnostic_a_completion_and_a_hover() {
    let pinned = programs::package("nvim", "0.12.2").join("bin/nvim");
    let binary = programs::stackctl_folder();
    let mut set_ups = Page::read("docs/guides/editors.md").blocks;
    set_ups.retain(|block| block.language == "lua");
    let own = which::which("nvim").unwrap_or_else(|_| pinned.clone());
    for (program, set_up) in [(pinned, &set_ups[0].text), (own, &set_ups[1].text)] {
        let project = Project::new("cluster \"local\" {\n  component \"cert-manager\" {\n  }\n}\n");
        project
            .write("init.lua", set_up)
            .write("session.lua", SESSION);
        let mut neovim = Command::new(program);
        neovim
            .args([
                "--headless",
                "-n",
                "-i",
                "NONE",
                "-u",
                "init.lua",
                "-c",
                "luafile session.lua",
            ])
            .current_dir(project.root())
            .env_clear()
            .env("HOME", project.root())
            .env("PATH", format!("{}:/usr/bin:/bin", binary.display()))
            .stdin(Stdio::null());
        Outcome::of(&mut neovim)
            .exits(0)
            .says("diagnostic: the component `cert-manager` has no setting `emial`")
            .says("completion: email\n")
            .says("hover: `cert-manager`");
    }
}
