package local

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/train/hook"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

func (m *Machine) openHook(setting, command, url string, settings hook.Settings) (*hook.Hook, error) {
	h, err := hook.Open(setting, command, url, settings, m.options.Log)
	if err != nil {
		return nil, usage.Mark(err)
	}
	m.onClose(func() {
		h.Close()
		m.hookFault = errors.Join(m.hookFault, h.Err())
	})
	return h, nil
}

// A rewardHook adds the user's own terms to a group's rewards.
type rewardHook = func(ctx context.Context, step int, group rollout.Group) error

// openRewardHook returns nil if the settings name none. spell gives a token's bytes.
func (m *Machine) openRewardHook(s recipe.Settings, spell func(token int32) []byte) (rewardHook, error) {
	if !s.Reward.HasHook() {
		return nil, nil
	}
	h, err := m.openHook("reward", s.Reward.Command, s.Reward.URL, s.Hooks)
	if err != nil {
		return nil, err
	}
	h.Show(s.Reward.Show, spell)
	return h.Reward, nil
}

func (m *Machine) openTools(settings recipe.Settings) (map[rollout.Tool]rollout.OwnTool, error) {
	tools := map[rollout.Tool]rollout.OwnTool{}
	for name, tool := range settings.Tools {
		h, err := m.openHook("tools."+name, tool.Command, tool.URL, settings.Hooks)
		if err != nil {
			return nil, err
		}
		call := h.Tool
		if tool.Schema != "" {
			call = h.ToolWithSchema
		}
		tools[rollout.Tool(name)] = rollout.OwnTool{Description: tool.Description, Call: call, Schema: string(tool.Schema)}
	}
	return tools, nil
}

// A run may come from anyone, and naming it as a model must not run its commands. So training leaves a
// mark in the user's cache for each hook, and only marked ones are taken over from a run.

// hooksOf gives each hook's command or URL by its key.
func hooksOf(s recipe.Settings) map[string]string {
	hooks := map[string]string{"reward.command": s.Reward.Command, "reward.url": s.Reward.URL}
	for name, tool := range s.Tools {
		hooks["tools."+name+".command"] = tool.Command
		hooks["tools."+name+".url"] = tool.URL
	}
	maps.DeleteFunc(hooks, func(_, target string) bool { return target == "" })
	return hooks
}

func markOf(s recipe.Settings, target string) string {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "" // which cannot be written or found
	}
	return filepath.Join(cache, "forage", "hooks", fmt.Sprintf("%x", sha256.Sum256([]byte(s.Hooks.Folder+"\x00"+target))))
}

// trustHooks may fail, since the hook can then be named again.
func trustHooks(s recipe.Settings) {
	for _, target := range hooksOf(s) {
		_ = os.MkdirAll(filepath.Dir(markOf(s, target)), 0o700)
		_ = os.WriteFile(markOf(s, target), nil, 0o600)
	}
}

// checkHooksTrusted refuses a hook that is neither marked nor given by the user.
func checkHooksTrusted(s recipe.Settings, user []recipe.Override, run string) error {
	hooks := hooksOf(s)
	for _, key := range slices.Sorted(maps.Keys(hooks)) {
		if _, err := os.Stat(markOf(s, hooks[key])); err != nil && len(recipe.Within(user, key)) == 0 {
			return usage.Errorf("%s was trained with %s=%q, which you have not run here: if you trust it, give it with --set",
				run, key, hooks[key])
		}
	}
	return nil
}
